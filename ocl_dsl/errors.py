"""The errors that ocl-dsl raises."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    """A span on one line of a source file. Columns count characters from 0."""

    file: str
    line: int
    column: int
    length: int
    text: str
    function: str

    def excerpt(self) -> str:
        indent = len(self.text) - len(self.text.lstrip())
        caret = " " * (self.column - indent) + "^" * max(self.length, 1)
        heading = f'  File "{self.file}", line {self.line}, in {self.function}'
        return f"{heading}\n    {self.text.strip()}\n    {caret}"


class OclDslError(Exception):
    """The base of every error that ocl-dsl raises."""


class CompilationError(OclDslError):
    """A mistake in a kernel. `trace` runs from the kernel to the helper that holds it."""

    def __init__(self, message: str, trace: Sequence[Location] = ()) -> None:
        super().__init__(message, tuple(trace))
        self.message = message
        self.trace = tuple(trace)

    def __str__(self) -> str:
        if not self.trace:
            return self.message
        heading = f"{self.trace[-1].file}:{self.trace[-1].line}: {self.message}"
        return "\n".join([heading, *(location.excerpt() for location in self.trace)])


class FailedCheck(OclDslError):
    """An access out of bounds, an overflow or a false assertion, found while a kernel ran."""

    def __init__(self, message: str, location: Location | None) -> None:
        super().__init__(message, location)
        self.message, self.location = message, location

    def __str__(self) -> str:
        if (place := self.location) is None:
            return self.message
        return f"{place.file}:{place.line}: {self.message}\n{place.excerpt()}"


class OutOfResources(OclDslError):
    """A kernel or a buffer needs more of something than the device has."""

    def __init__(self, required: int, limit: int, name: str) -> None:
        super().__init__(required, limit, name)
        self.required, self.limit, self.name = required, limit, name

    def __str__(self) -> str:
        return f"out of {self.name}: {self.required} needed, but the limit is {self.limit}"


class ArgumentError(OclDslError, TypeError, ValueError):
    """A launch or an op was given arguments that it cannot take. Nothing has run."""


class DeviceError(OclDslError, RuntimeError):
    """No usable device, or a driver that failed."""
