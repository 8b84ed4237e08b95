"""Records as rows, and back."""

import dataclasses
import json
from typing import Any

from tuning_db.connection import DamagedValue
from tuning_db.records import Label, Miss, Problem, Trial, Winner


def text(value: Any) -> str | None:
    plain = dataclasses.asdict(value) if isinstance(value, Label) else value
    return None if value is None else json.dumps(plain, sort_keys=True)


def encodable(words: str) -> str:
    """A file name that is not UTF-8 reaches Python with surrogates, which SQLite refuses."""
    return words.encode(errors="backslashreplace").decode()


def key(problem: Problem) -> tuple[Any, ...]:
    family = (problem.device, problem.kernel, problem.variant, problem.toolchain, problem.source)
    return *map(encodable, family), text(problem.sizes)


def sizes(stored: Any) -> tuple[int, ...]:
    return tuple(_checked(size, int) for size in _parsed(stored, list))


def problem(*columns: Any) -> Problem:
    device, kernel, variant, toolchain, source = (_checked(x, str) for x in columns[:-1])
    return Problem(device, kernel, variant, toolchain, source, sizes(columns[-1]))


def trial(config: Any, status: Any, seconds: Any, detail: Any) -> Trial:
    time = _positive(seconds) if status == "ok" else None
    return Trial(_parsed(config, dict), _checked(status, str), time, _checked(detail, str))


def winner(config: Any, space: Any, seconds: Any, default_seconds: Any, label: Any) -> Winner:
    times = _positive(seconds), _positive(default_seconds)
    return Winner(_parsed(config, dict), space, *times, label and _label(label))


def miss(device: Any, bucket: Any, label: Any, recipe: Any, cost: Any) -> Miss:
    return Miss(device, bucket, _label(label), _parsed(recipe, dict), _checked(cost, float))


def _label(stored: Any) -> Label:
    kinds = {"op": str, "shape": str, "work": int | float, "unit": str}
    fields = _parsed(stored, dict)
    return Label(**{name: _checked(fields.get(name), kind) for name, kind in kinds.items()})


def _positive(seconds: Any) -> float:
    if not _checked(seconds, float) > 0:
        raise DamagedValue(f"{seconds!r} is not a time")
    return float(seconds)


def _parsed(stored: Any, kind: type) -> Any:
    try:
        return _checked(json.loads(_checked(stored, str)), kind)
    except json.JSONDecodeError:
        raise DamagedValue(f"{stored!r} is not JSON") from None


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise DamagedValue(f"{value!r} has the wrong type")
    return value
