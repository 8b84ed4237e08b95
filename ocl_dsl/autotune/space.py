"""Configurations, and the sets of them that a search chooses from."""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ocl_dsl.errors import ArgumentError
from ocl_dsl.frontend.source import DslFunction

Values = dict[str, Any]
Constraint = Callable[[Mapping[str, Any]], bool]


@dataclass
class Config:
    """Values for a kernel's constants and the schedule's knobs.

    `num_ctas` and `maxnreg` reach only a kernel that has such a parameter.
    `pre_hook` gets a dict of the arguments before each launch.
    """

    kwargs: Values
    num_warps: int | None = None
    num_stages: int | None = field(default=None, repr=False)
    num_ctas: int | None = field(default=None, repr=False)
    maxnreg: int | None = field(default=None, repr=False)
    pre_hook: Callable[[dict[str, Any]], Any] | None = field(default=None, repr=False)
    ir_override: str | None = field(default=None, repr=False)

    def __hash__(self) -> int:
        return hash(identity(self.all_kwargs()))

    def all_kwargs(self) -> Values:
        """The keyword arguments that a launch with this configuration gets."""
        knobs = {"num_warps": self.num_warps, "num_stages": self.num_stages}
        return dict(self.kwargs) | {name: x for name, x in knobs.items() if x}


def stored_form(values: Mapping[str, Any]) -> Values:
    """As JSON can hold it. A stored configuration is matched to a candidate, never run itself."""
    return {name: _stored_value(value) for name, value in sorted(values.items())}


def _stored_value(value: Any) -> Any:
    if isinstance(value, DslFunction):
        return f"{value.__name__}:{value.fingerprint()}"
    return value if isinstance(value, int | str | None) else repr(value)


def identity(values: Mapping[str, Any]) -> str:
    return json.dumps(stored_form(values))


@dataclass(frozen=True)
class SearchSpace:
    """The `listed` configurations, then every combination of `choices`, where they are allowed."""

    choices: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    listed: Sequence[Values] = ()
    allows: Constraint = lambda values: True
    family: str = ""
    """Calls of a library kernel with one family share a predictor. Without, a variant is one."""
    sizes: tuple[int, ...] = ()
    """What the calls of a family differ in."""
    estimate: Callable[[Mapping[str, Any]], float] | None = None
    """The cost model's time for a candidate, in any unit."""
    suits: Constraint = lambda values: True
    """Whether an allowed combination is worth a build for this very shape."""

    def extended(self, fixed: Values, **changes: Any) -> "SearchSpace":
        """With further names, each of which has one value."""

        def allows(values: Mapping[str, Any]) -> bool:
            return self.allows({name: x for name, x in values.items() if name not in fixed})

        choices = {**self.choices, **{name: [x] for name, x in fixed.items()}}
        listed = [x | fixed for x in self.listed]
        return replace(replace(self, choices=choices, listed=listed, allows=allows), **changes)

    def candidates(self) -> Iterator[Values]:
        products = itertools.product(*self.choices.values()) if self.choices else ()
        combined = (dict(zip(self.choices, values, strict=True)) for values in products)
        return filter(self.allows, itertools.chain(self.listed, filter(self.suits, combined)))

    def is_worth_trying(self, values: Values) -> bool:
        return self.allows(values) and self.suits(values)

    def has(self, values: Values) -> bool:
        return (bool(self.choices) or values in self.listed) and self.allows(values)

    def default(self) -> Values:
        for candidate in self.candidates():
            return candidate
        raise ArgumentError("no configuration meets the constraints for these arguments")

    def find(self, stored: Values) -> Values | None:
        """The candidate that a stored configuration stands for, if it is still allowed."""
        matches = [values for values in self.listed if stored_form(values) == stored]
        if self.choices.keys() == stored.keys():
            picks = [
                [x for x in choices if _stored_value(x) == stored[name]]
                for name, choices in self.choices.items()
            ]
            matches += [dict(zip(self.choices, x, strict=True)) for x in itertools.product(*picks)]
        return next(filter(self.allows, matches), None)

    def adapted(self, stored: Values) -> Values | None:
        """`find`, for a configuration from a version that had other knobs."""
        default = stored_form(self.default())
        return self.find(default | {name: stored[name] for name in stored.keys() & default.keys()})

    def digest(self) -> str:
        choices = {name: list(map(_stored_value, xs)) for name, xs in self.choices.items()}
        described = json.dumps([choices, list(map(stored_form, self.listed))], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:16]
