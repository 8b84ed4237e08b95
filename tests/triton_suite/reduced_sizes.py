"""A pytest plugin that runs Liger Kernel's or flash-linear-attention's tests at reduced sizes."""

import importlib
import math
import os
import random
import sys

import pytest

import ocl_dsl

LIGER = {
    **dict.fromkeys(("B", "bs", "bsz", "batch_size", "batch"), 3),
    **dict.fromkeys(("T", "sl", "seq_len", "L", "BT", "M"), 48),
    **dict.fromkeys(("V", "vocab_size"), 1024),
    **dict.fromkeys(("H", "D", "hd", "hidden_size", "intermediate_size", "I", "size"), 256),
}
FLA = {"B": 2, "T": 160, "cu_seqlens": 200, "V": 1024}
HEADS = ("H", "HQ", "HV")
NOT_OPS = """
    auto_model monkey_patch trainer_integration transformers model_output_compat muse_glimmer llama4
    flex_attention ascend_runtime_rows device_context utils
    backends cache intracard_cache dplr_tilelang
"""
"""These files test whole models, other devices, or the libraries' own plumbing."""


def pytest_addoption(parser):
    parser.addoption("--sample", type=int, help="run only this many cases, chosen with seed 0")


def pytest_load_initial_conftests():
    os.environ.setdefault("OCL_DSL_TUNE", "off")
    importlib.import_module("backend_bridge")
    ocl_dsl.triton_compat.install()


def pytest_ignore_collect(collection_path):
    return collection_path.stem in {f"test_{name}" for name in NOT_OPS.split()} or None


def pytest_collectstart():
    if helpers := sys.modules.get("test.utils"):
        helpers.supports_bfloat16 = lambda: True


def shrunk(size, most):
    """By halving, so that a multiple of 8 stays one, and an odd size stays odd."""
    while size > most:
        size = size // 16 * 8 if size % 8 == 0 and size > 8 else size // 2 | size % 2
    return size


def reduced(case, limits):
    small = {x: shrunk(case[x], limits[x]) for x in limits if type(case.get(x)) is int}
    if limits is FLA:
        heads = {x: case[x] for x in HEADS if type(case.get(x)) is int}
        common = math.gcd(*heads.values())
        small |= {x: n // common * min(common, 2) for x, n in heads.items()}
        if isinstance(ends := case.get("cu_seqlens"), list) and ends[-1] > FLA["cu_seqlens"]:
            factor = math.ceil(ends[-1] / FLA["cu_seqlens"])
            small["cu_seqlens"] = sorted({math.ceil(x / factor) for x in ends})
    elif isinstance(shape := case.get("shape"), tuple) and "num_groups" not in case:
        small["shape"] = (*(shrunk(x, 8) for x in shape[:-1]), shrunk(shape[-1], 1024))
    return case | small


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Cases that have become the same run once."""
    limits, distinct = FLA if "fla" in sys.modules else LIGER, {}
    for item in items:
        case = item.callspec.params if hasattr(item, "callspec") else {}
        case.update(reduced(case, limits))
        distinct.setdefault((item.nodeid.partition("[")[0], repr(case)), item)
    kept = list(distinct.values())
    if count := config.getoption("sample"):
        chosen = set(random.Random(0).sample(kept, min(count, len(kept))))
        kept = [item for item in kept if item in chosen]
    items[:] = kept
