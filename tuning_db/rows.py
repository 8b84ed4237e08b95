"""Records as rows, and back."""

import dataclasses
import json
import reprlib
import sys
from typing import Any, get_args

from tuning_db import records
from tuning_db.records import Label, Miss, Predictor, Problem, Sample, Trial, Winner

_MOST_DOUBLINGS = 128


class DamagedValue(ValueError):
    """SQLite does not notice damage inside a value."""


def text(value: Any) -> str | None:
    plain = dataclasses.asdict(value) if isinstance(value, Label) else value
    return None if value is None else json.dumps(plain, sort_keys=True)


def encodable(words: str) -> str:
    """A file name that is not UTF-8 reaches Python with surrogates, which SQLite refuses."""
    return words.encode(errors="backslashreplace").decode()


def key(problem: Problem) -> tuple[Any, ...]:
    family = (problem.device, problem.kernel, problem.variant, problem.toolchain, problem.source)
    return *map(encodable, family), text(problem.sizes)


def problem(*columns: Any) -> Problem:
    device, kernel, variant, toolchain, source = (_checked(x, str) for x in columns[:-1])
    sizes = tuple(map(_integer, _parsed(columns[-1], list)))
    if text(sizes) != columns[-1]:
        raise DamagedValue(f"{reprlib.repr(columns[-1])} is not a list of sizes")
    return Problem(device, kernel, variant, toolchain, source, sizes)


def trial(config: Any, status: Any, seconds: Any, detail: Any) -> Trial:
    if status not in get_args(records.Status):
        raise DamagedValue(f"{reprlib.repr(status)} is not a status")
    time = _seconds(seconds) if status == "ok" else None
    return Trial(_config(config), status, time, _checked(detail, str))


def winner(
    config: Any, space: Any, seconds: Any, default_seconds: Any, label: Any, code: Any, timed: Any
) -> Winner:
    times = _seconds(seconds), _seconds(default_seconds)
    named, rest = (
        _label(label) if label else None,
        (_checked(code, str), bool(_checked(timed, int))),
    )
    return Winner(_config(config), _checked(space, str), *times, named, *rest)


def of_predictor(record: Predictor) -> tuple[Any, ...]:
    *names, configs, samples = dataclasses.asdict(record).values()
    return *map(encodable, names), text(configs), text(samples)


def predictor(*columns: Any) -> Predictor:
    device, kernel, family, toolchain, lineage = (_checked(x, str) for x in columns[:-2])
    listed, sampled = (_parsed(x, list) for x in columns[-2:])
    configs = tuple(_config(text(x)) for x in _at_most(listed, records.MOST_CONFIGS))
    samples = tuple(_sample(x, len(configs)) for x in _at_most(sampled, records.MOST_SAMPLES))
    return Predictor(device, kernel, family, toolchain, lineage, configs, samples)


def _sample(fields: Any, configs: int) -> Sample:
    get = _checked(fields, dict).get
    seconds, estimates = (_checked(get(name), list) for name in ("seconds", "estimates"))
    if not len(seconds) == len(estimates) == configs:
        raise DamagedValue("a sample does not have one time for each configuration")
    place = _at_most(_checked(get("place"), list), records.MOST_SIZES)
    return Sample(
        _label(text(get("label"))),
        tuple(_within(x, 0, _MOST_DOUBLINGS) for x in place),
        _within(get("calls"), 0, records.MOST_WORK),
        None if get("least_seconds") is None else _seconds(get("least_seconds")),
        _seconds(get("default_seconds")),
        _seconds(get("tuned_seconds")),
        tuple(None if x is None else _seconds(x) for x in seconds),
        tuple(_within(x, 1 / records.MOST_WORK, records.MOST_WORK) for x in estimates),
    )


def _at_most(items: list[Any], count: int) -> list[Any]:
    if len(items) > count:
        raise DamagedValue(f"a list has {len(items)} items, and the most is {count}")
    return items


def miss(device: Any, bucket: Any, label: Any, recipe: Any, cost: Any) -> Miss:
    names, cost = (
        (_checked(device, str), _checked(bucket, str)),
        _within(cost, 0, sys.float_info.max),
    )
    return Miss(*names, _label(label), _parsed(recipe, dict), cost)


def peak(unit: Any, rate: Any) -> tuple[str, float]:
    return _checked(unit, str), _within(rate, 1 / records.MOST_WORK, records.MOST_WORK)


def _config(stored: Any) -> dict[str, Any]:
    config: dict[str, Any] = _parsed(stored, dict)
    for value in config.values():
        if not isinstance(value, bool | str | None):
            _integer(value)
    return config


def _label(stored: Any) -> Label:
    fields = _parsed(stored, dict)
    op, shape, unit = (_checked(fields.get(name), str) for name in ("op", "shape", "unit"))
    return Label(op, shape, _within(fields.get("work"), 0, records.MOST_WORK), unit)


def _integer(value: Any) -> Any:
    return _within(_checked(value, int), -records.LARGEST_INTEGER, records.LARGEST_INTEGER)


def _seconds(value: Any) -> Any:
    return _within(value, records.LEAST_SECONDS, records.MOST_SECONDS)


def _within(value: Any, low: float, high: float) -> Any:
    if type(value) not in (int, float) or not low <= value <= high:
        raise DamagedValue(f"{reprlib.repr(value)} is not a number from {low:g} to {high:g}")
    return value


def _parsed(stored: Any, kind: type) -> Any:
    try:
        parsed = json.loads(_checked(stored, str))
    except (ValueError, RecursionError):
        raise DamagedValue(f"{reprlib.repr(stored)} is not JSON") from None
    return _checked(parsed, kind)


def _checked(value: Any, kind: Any) -> Any:
    if not isinstance(value, kind):
        raise DamagedValue(f"{reprlib.repr(value)} has the wrong type")
    return value
