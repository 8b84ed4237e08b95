import json
import tracemalloc
from pathlib import Path

import pytest

from tests.tuning_db.test_database import ENTRY, PREDICTOR, SAMPLES
from tuning_db import exchange

EXPORT = exchange.Export([ENTRY], (PREDICTOR,))
TEXT = json.dumps(json.loads(exchange.dumps(EXPORT)), indent=1, ensure_ascii=False)


@pytest.mark.parametrize("version", range(1, exchange.VERSION + 1))
def test_every_format_opens_whole(version):
    found = exchange.loads((SAMPLES / f"v{version}.json").read_bytes())
    assert found == ([ENTRY], (PREDICTOR,) * (version >= 3))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_any_unicode_encoding_and_line_ending(encoding):
    assert exchange.loads(TEXT.replace("\n", "\r\n").encode(encoding)) == EXPORT


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 3', '"version": 99', "version 99"),
        ('"ocl-dsl tuning"', '"other"', "format"),
        ('"default_seconds": 1.0', '"default_seconds": NaN', "entries.0.winner.default_seconds"),
        ('"default_seconds": 1.0', '"default_seconds": 0', "default_seconds"),
        ('"default_seconds": 1.0', '"default_seconds": "1"', "default_seconds"),
        ('"seconds": null', '"seconds": 1', "only if"),
        ('"BLOCK": 8', '"BLOCK": [8]', "config.BLOCK"),
        ('"abc"', r'"\ud800"', "problem.source"),
        ("128", "1" + "0" * 30, "sizes"),
        ("128", "[" * 5000, "JSON"),
        ('"calls": 2.0', '"calls": -1', "predictors.0.samples"),
        ('"estimates": [', '"estimates": [1, ', "one time for each configuration"),
        ('"trials"', '"tries": [], "trials"', "tries"),
    ],
    ids=lambda text: text[:24],
)
def test_a_fault_is_named(old, new, message):
    assert old in TEXT
    with pytest.raises(exchange.InvalidExport, match=message):
        exchange.loads(TEXT.replace(old, new).encode())


@pytest.mark.parametrize("data", [b"", b"[]", TEXT.encode()[:-9], TEXT.encode("latin-1")])
def test_other_files_are_refused(data):
    with pytest.raises(exchange.InvalidExport):
        exchange.loads(data)


HEADER = '{"format": "ocl-dsl tuning", "version": 1, "entries": '
MANY = 30_000


@pytest.mark.parametrize(
    "text",
    [
        HEADER + json.dumps([{}] * MANY) + "}",
        TEXT.replace('"trials": [', '"trials": [' + "{}," * MANY),
        TEXT.replace('"sizes": [', '"sizes": [' + "[]," * MANY),
        TEXT.replace('"BLOCK": 8', ",".join(f'"{i}":[]' for i in range(MANY))),
        TEXT.replace('"abc"', '"abc",' + ",".join(f'"{i}":[]' for i in range(MANY))),
        HEADER + "[" + "[]," * 3_000_000 + "[]]}",
    ],
    ids=["entries", "trials", "sizes", "config", "fields", "too many values"],
)
def test_many_faults_cost_little_memory(text):
    data = text.encode()
    tracemalloc.start()
    try:
        with pytest.raises(exchange.InvalidExport):
            exchange.loads(data)
        assert tracemalloc.get_traced_memory()[1] < 250 * MANY
    finally:
        tracemalloc.stop()


def test_the_bound_on_values_refuses_nothing_that_export_wrote(monkeypatch):
    monkeypatch.setattr(exchange, "_FEW_VALUES", 0)
    written = (Path(__file__).parent / "samples/first_release/export.json").read_bytes()
    assert len(exchange.loads(written).entries) == 4
    with pytest.raises(exchange.InvalidExport, match="more values than an export of its size"):
        exchange.loads(b"[" + b"{}," * 1000 + b"{}]")
