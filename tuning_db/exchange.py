"""Exports as JSON. What is read back is untrusted, so every field is checked."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field

from tuning_db import records

FORMAT, VERSION = "ocl-dsl tuning", 1
MAX_BYTES = 256 << 20

_Text = Annotated[str, Field(max_length=100_000)]
_Seconds = Annotated[float, Field(ge=1e-12, le=1e9)]
_Integer = Annotated[int, Field(ge=-(1 << 64), le=1 << 64)]
_Config = Annotated[dict[_Text, bool | _Integer | _Text | None], Field(max_length=1000)]


class InvalidExport(ValueError):
    pass


class _Model(pydantic.BaseModel, strict=True, extra="forbid", allow_inf_nan=False):
    pass


class _Problem(_Model):
    device: _Text
    kernel: _Text
    variant: _Text
    toolchain: _Text
    source: _Text
    sizes: Annotated[tuple[_Integer, ...], Field(max_length=1000)]


class _Label(_Model):
    op: _Text
    shape: _Text
    work: Annotated[float, Field(ge=0, le=1e30)]
    unit: _Text


class _Trial(_Model):
    config: _Config
    status: Literal["ok", "failed", "oversized", "crashed", "hung", "wrong"]
    seconds: _Seconds | None
    detail: _Text

    @pydantic.model_validator(mode="after")
    def _is_timed_if_ok(self) -> Self:
        if (self.status == "ok") != (self.seconds is not None):
            raise ValueError("a trial has seconds if, and only if, its status is ok")
        return self


class _Winner(_Model):
    config: _Config
    space: _Text
    seconds: _Seconds
    default_seconds: _Seconds
    label: _Label | None

    def record(self) -> records.Winner:
        label = records.Label(**dict(self.label)) if self.label else None
        return records.Winner(self.config, self.space, self.seconds, self.default_seconds, label)


class _Entry(_Model):
    problem: _Problem
    winner: _Winner | None
    trials: list[_Trial]

    def record(self) -> records.Entry:
        winner = self.winner.record() if self.winner else None
        trials = [records.Trial(**dict(trial)) for trial in self.trials]
        return records.Entry(records.Problem(**dict(self.problem)), winner, trials)


class _Header(_Model, extra="ignore"):
    format: Literal["ocl-dsl tuning"]
    version: Annotated[int, Field(ge=1)]


class _Export(_Header, extra="forbid"):
    entries: list[_Entry]


def dumps(entries: Sequence[records.Entry]) -> str:
    listed = [dataclasses.asdict(entry) for entry in entries]
    return json.dumps({"format": FORMAT, "version": VERSION, "entries": listed}, indent=1) + "\n"


def loads(data: bytes) -> list[records.Entry]:
    """From UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    if len(data) > MAX_BYTES:
        raise InvalidExport(f"it is larger than {MAX_BYTES >> 20} MiB")
    if data.startswith(b"SQLite format 3"):
        raise InvalidExport("it is a database; run `ocl-tune export` where that is in use")
    try:
        text = data.decode(json.detect_encoding(data))
        if (version := _Header.model_validate_json(text).version) > VERSION:
            raise InvalidExport(f"it is version {version}, and this ocl-dsl reads up to {VERSION}")
        return [entry.record() for entry in _Export.model_validate_json(text).entries]
    except UnicodeError as error:
        raise InvalidExport(f"it is not Unicode text ({error})") from None
    except pydantic.ValidationError as error:
        raise InvalidExport(_first_fault(error.errors()[0])) from None


def _first_fault(fault: Any) -> str:
    if fault["loc"] == ("format",):
        return "it is not what `ocl-tune export` writes: its format is missing or unknown"
    place = ".".join(map(str, fault["loc"]))
    return f"{place}: {fault['msg']}" if place else str(fault["msg"])
