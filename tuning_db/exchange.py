"""Exports as JSON. What is read back is untrusted, so every field is checked."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple, Self, TypeVar

import pydantic
from pydantic import Field

from tuning_db import records, renames, rows
from tuning_db.connection import SQLITE_HEADER

FORMAT, VERSION = "ocl-dsl tuning", 3
MAX_BYTES = 256 << 20
_FEW_VALUES, _BYTES_PER_VALUE = 2_000_000, 16
"""Parsed, a value of two bytes can take a hundred. Those that `dumps` writes have over 20."""
TOO_LARGE = (
    f"it has more than {MAX_BYTES >> 20} MiB, or more values than an export of its size; "
    "export it in parts with --device or --op, or copy the database itself"
)
_MAX_FIELDS = 1000

_Text = Annotated[str, Field(max_length=100_000)]
_Seconds = Annotated[float, Field(ge=records.LEAST_SECONDS, le=records.MOST_SECONDS)]
_Integer = Annotated[int, Field(ge=-records.LARGEST_INTEGER, le=records.LARGEST_INTEGER)]
_Config = dict[_Text, bool | _Integer | _Text | None]


class InvalidExport(ValueError):
    pass


class _Model(pydantic.BaseModel, strict=True, extra="forbid", allow_inf_nan=False):
    pass


M = TypeVar("M", bound=_Model)


class _Problem(_Model):
    device: _Text
    kernel: _Text
    variant: _Text
    toolchain: _Text
    source: _Text
    sizes: Annotated[list[_Integer], Field(max_length=_MAX_FIELDS)]

    def record(self) -> records.Problem:
        names = self.device, self.kernel, self.variant, self.toolchain, self.source
        return records.Problem(*names, tuple(self.sizes))


class _Label(_Model):
    op: _Text
    shape: _Text
    work: Annotated[float, Field(ge=0, le=records.MOST_WORK)]
    unit: _Text


class _Trial(_Model):
    config: _Config
    status: records.Status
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
    code: _Text = ""
    is_timed: bool = True

    def record(self) -> records.Winner:
        label = records.Label(**dict(self.label)) if self.label else None
        times = self.seconds, self.default_seconds
        return records.Winner(self.config, self.space, *times, label, self.code, self.is_timed)


class _Entry(_Model):
    problem: _Problem
    winner: _Winner | None
    trials: list[Any]


class _Predictor(_Model):
    device: _Text
    kernel: _Text
    family: _Text
    toolchain: _Text
    lineage: _Text
    configs: Annotated[list[_Config], Field(max_length=records.MOST_CONFIGS)]
    samples: list[Any]


class _Header(_Model, extra="ignore"):
    format: Literal["ocl-dsl tuning"]
    version: Annotated[int, Field(ge=1)]


class _Export(_Header, extra="forbid"):
    entries: list[Any]
    predictors: list[Any] = []


class Export(NamedTuple):
    entries: Sequence[records.Entry]
    predictors: Sequence[records.Predictor] = ()


def dumps(export: Export) -> str:
    listed = {name: list(map(dataclasses.asdict, x)) for name, x in export._asdict().items()}
    return json.dumps({"format": FORMAT, "version": VERSION, **listed}, indent=1) + "\n"


def is_too_large(data: bytes) -> bool:
    """Told without parsing: every value follows a comma or an opening bracket."""
    most = max(_FEW_VALUES, len(data) // _BYTES_PER_VALUE)
    return len(data) > MAX_BYTES or sum(map(data.count, b",[{")) > most


def loads(data: bytes) -> Export:
    """From UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    if data.startswith(SQLITE_HEADER):
        raise InvalidExport("it is a database; run `ocl-tune export` where that is in use")
    if is_too_large(data):
        raise InvalidExport(TOO_LARGE)
    try:
        whole = json.loads(data, object_hook=_limited)
    except UnicodeError as error:
        raise InvalidExport(f"it is not Unicode text ({error})") from None
    except (ValueError, RecursionError) as error:
        raise InvalidExport(f"it is not valid JSON for an export ({error})") from None
    if not isinstance(whole, dict) or whole.get("format") != FORMAT:
        raise InvalidExport(
            "it is not what `ocl-tune export` writes: its format is missing or unknown"
        )
    if (version := _valid(_Header, whole).version) > VERSION:
        raise InvalidExport(f"it is version {version}, and this ocl-dsl reads up to {VERSION}")
    export = _valid(_Export, whole)
    entries = [_entry(x, "entries", i) for i, x in enumerate(export.entries)]
    predictors = tuple(_predictor(x, i) for i, x in enumerate(export.predictors))
    return Export(list(map(_from_format_1, entries)) if version == 1 else entries, predictors)


def _predictor(value: Any, position: int) -> records.Predictor:
    *names, configs, samples = dict(_valid(_Predictor, value, "predictors", position)).values()
    try:
        return rows.predictor(*names, rows.text(configs), rows.text(samples))
    except (rows.DamagedValue, RecursionError) as error:
        raise InvalidExport(f"predictors.{position}.samples: {error}") from None


def _from_format_1(entry: records.Entry) -> records.Entry:
    kernel = renames.kernel_in_format_2(entry.problem.kernel, entry.problem.variant)
    return dataclasses.replace(entry, problem=dataclasses.replace(entry.problem, kernel=kernel))


def _limited(fields: dict[str, Any]) -> dict[str, Any]:
    if len(fields) > _MAX_FIELDS:
        raise ValueError(f"an object has more than {_MAX_FIELDS} fields")
    return fields


def _entry(value: Any, *place: str | int) -> records.Entry:
    """Lists are checked an item at a time, since pydantic would collect every fault."""
    entry = _valid(_Entry, value, *place)
    trials = (_valid(_Trial, x, *place, "trials", i) for i, x in enumerate(entry.trials))
    return records.Entry(
        entry.problem.record(),
        entry.winner.record() if entry.winner else None,
        [records.Trial(**vars(trial)) for trial in trials],
    )


def _valid(model: type[M], value: Any, *place: str | int) -> M:
    try:
        return model.model_validate(value)
    except pydantic.ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(str(x)[:100] for x in (*place, *fault["loc"]))
        reason = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
        raise InvalidExport(f"{where}: {reason}") from None
