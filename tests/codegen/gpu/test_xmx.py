import re
from dataclasses import replace
from pathlib import Path

import pytest

import ocl_dsl.language as tl
from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.codegen.spec import MATRIX_EXTENSION
from ocl_dsl.runtime.driver.device import get_device
from ocl_dsl.runtime.driver.executable import KernelImage
from ops_library import Array
from ops_library.diagnostics import workloads
from tests.kernels import grid, matmul
from tests.support import assert_close, poisoned, pretend

EMULATION = (Path(__file__).parent / "matrix_unit.cl").read_text()


def emulating(source):
    prototype = re.search(r"float8 \S+ (intel_sub_group_(b?f16)\w+)\((\w+) a.*;", source)
    builtin, kind, a_type = prototype.groups()
    attribute = re.search(r"__attribute__\(\(intel_reqd_sub_group_size\((\d+)\)\)\)", source)
    macros = {"LANES": attribute[1], "A_TYPE": a_type, "DECODE": f"from_{kind}"}
    macros[f"{builtin}(a, b, c)"] = "emulated(a, b, c, exchange)"
    definitions = "".join(f"#define {name} {text}\n" for name, text in macros.items())
    source = source.replace(prototype[0], definitions + EMULATION).replace(attribute[0], "")
    return source.replace(
        "  const int program =", "  __local ushort exchange[1024];\n  const int program ="
    )


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("lanes", "dtype", "tile", "items"),
    [
        (8, tl.float16, (32, 32, 32), 32),
        (16, tl.float16, (16, 32, 16), 16),
        (8, tl.bfloat16, (24, 20, 16), 64),
        (16, tl.bfloat16, (32, 64, 32), 64),
    ],
    ids=str,
)
def test_the_operand_layout_against_an_emulation(
    monkeypatch, rng, no_findings, lanes, dtype, tile, items
):
    image_of = KernelImage.of
    monkeypatch.setenv("OCL_DSL_SCHEDULE", "gpu")
    monkeypatch.setattr(
        KernelImage, "of", lambda x: image_of(replace(x, source=emulating(x.source)))
    )
    device = pretend(extensions=frozenset({MATRIX_EXTENSION}), sub_group_sizes=(lanes, 32))
    a, b = (Array.from_numpy(rng.standard_normal(x), device, dtype) for x in [(35, 40), (40, 36)])
    c = Array.from_numpy(poisoned((35, 36)), device)
    matmul[grid](
        a, b, c, 35, 36, 40, 40, 1, 36, 1, 36, 1, *tile, matrix_unit=True, group_size=items
    )
    assert_close(c.numpy(), a.numpy().astype(float) @ b.numpy())


@pytest.mark.parametrize(("name", "offered"), [("arc-a770", True), ("iris-xe", False)])
def test_the_matrix_unit_is_a_candidate_and_never_the_default(name, offered):
    call = workloads.gemm_workload(256, 256, 256, dtype=tl.float16).call(get_device())
    space = call.kernel.space_for(PROFILES[name], "gpu", call.arguments)
    assert not space.default()["matrix_unit"]
    assert any(x["matrix_unit"] for x in space.candidates()) == offered
    assert ("matrix_mad" in call.compile(PROFILES[name], matrix_unit=True).source) == offered
