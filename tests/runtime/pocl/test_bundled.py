import re
import subprocess
from importlib.metadata import files

import pytest

from ocl_dsl.runtime.pocl.bundled import target_for
from tests.support import run_python

pytestmark = pytest.mark.usefixtures("only_bundled")

BUILTINS = """
    import numpy as np, ocl_dsl, ocl_dsl.language as tl

    @ocl_dsl.kernel
    def builtins(x, out, flags, halves):
        i = tl.arange(0, 64)
        value = tl.load(x + i)
        curves = tl.sin(value.to(tl.float64)) + tl.sqrt(tl.abs(value)) + tl.floor(value)
        tl.store(out + i, curves + tl.fma(value, value, value) + i.to(tl.int64))
        tl.store(flags + i, value > 0)
        tl.store(halves + i, value + tl.load(halves + 64))

    x = np.random.default_rng(0).standard_normal(64, np.float32)
    out, flags, halves = np.full(64, np.nan), np.full(64, True), np.ones(65, np.float16)
    source = builtins[(1,)](x, out, flags, halves).source
    want = np.sin(x) + np.sqrt(abs(x)) + np.floor(x) + x * x + x + np.arange(64)
    np.testing.assert_allclose(out, want, 1e-5, 1e-5)
    np.testing.assert_array_equal(flags, x > 0)
    np.testing.assert_array_equal(halves[:64], (x + 1).astype(np.float16))
    width = ocl_dsl.devices()[0].spec.vector_width
    assert f"float{width} " in source
    print(width)
"""
_AVX2 = "SSSE3 SSE41 AVX F16C FMA3 AVX2"
PROCESSORS = {
    "Zen 4": (16, f"{_AVX2} AVX512F AVX512BW AVX512VL AVX512VNNI", "avx512"),
    "Zen 3": (8, _AVX2, "avx2"),
    "Piledriver": (8, "SSSE3 SSE41 AVX F16C FMA3 FMA4 XOP", "avx_fma4"),
    "Ivy Bridge": (8, "SSSE3 SSE41 AVX F16C", "avx_f16c"),
    "Sandy Bridge": (8, "SSSE3 SSE41 AVX", "avx"),
    "Tremont": (4, "SSSE3 SSE41", "sse41"),
    "Merom": (4, "SSSE3", "ssse3"),
}
"""Each one's vector width and features, and the library that PoCL takes for those."""


def targets_in(bitcode):
    command = ["clang-19", "-S", "-emit-llvm", "-w", "-o", "-", bitcode]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return set(re.findall(r'"target-cpu"="([^"]*)"', text))


def test_kernels_run_with_no_compiler_or_linker_on_the_machine(tmp_path):
    run_python(tmp_path, BUILTINS, PATH="", POCL_CACHE_DIR=str(tmp_path / "a b" / "pocl"))


@pytest.mark.tools
@pytest.mark.parametrize("processor", PROCESSORS)
def test_the_target_is_the_one_that_the_library_was_compiled_for(processor):
    width, features, library = PROCESSORS[processor]
    (file,) = (x for x in files("pocl-binary-distribution") if x.name.endswith(f"-{library}.bc"))
    assert targets_in(file.locate()) == {target_for(width, dict.fromkeys(features.split(), True))}


@pytest.mark.tools
@pytest.mark.parametrize(
    ("processor", "width", "target"),
    [
        ("max,vendor=AuthenticAMD,family=26,model=2", 8, "haswell"),
        pytest.param("Nehalem,family=31", 4, "penryn", marks=pytest.mark.thorough),
    ],
)
def test_kernels_run_on_processors_of_unknown_families(tmp_path, processor, width, target):
    launcher = ("qemu-x86_64", "-cpu", processor)
    # The self-test's worker would run on the real processor.
    settings = {"POCL_CACHE_DIR": str(tmp_path / "pocl"), "OCL_DSL_SELF_TEST": "0"}
    settings["OPENBLAS_CORETYPE"] = "Nehalem"  # A machine may have set it for its real processor.
    assert int(run_python(tmp_path, BUILTINS, launcher=launcher, **settings).stdout) == width
    (program,) = tmp_path.glob("pocl/*/*/program.bc")
    assert targets_in(program) == {target}
