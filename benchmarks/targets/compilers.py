"""Runs vendors' GPU compilers without a GPU, and reads their assembly.

`python dev.py compilers` fetches them.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ocl_dsl.codegen.profiles import PROFILES
from ocl_dsl.codegen.program import KernelProgram

_TOOLS = Path(__file__).parents[2] / ".venv-compilers"
_CLANG = ("clang-19", "-x", "cl")
_OCLOC_DEVICES = {
    "arc-a770": "acm-g10",
    "arc-b580": "bmg-g21",
    "lunar-lake": "lnl-m",
    "meteor-lake": "mtl-h",
    "iris-xe": "tgllp",
}
TARGETS = tuple(name for name, spec in PROFILES.items() if spec.family != "apple")
_MULTIPLY_ADD = re.compile(
    r"v_(dual_)?(fma|mac|mad)\w*_f32|v_dot\d|v_wmma|mad:f|dpas|dp4a|fma\.|mma\."
)
_NOT_ISSUED = ("s_waitcnt", "s_wait_", "s_delay_alu", "s_clause", "sync.nop")
"""These tell the scheduler of dependencies, and take no slot of an ALU."""


class CompilerFailure(Exception):
    pass


@dataclass(frozen=True)
class Assembly:
    text: str
    registers: int
    spills: bool
    waves: int
    """That one SIMD unit holds at once, or on Intel one vector engine's threads."""
    main_loop: list[str]
    """The mnemonics of the loop that is densest in multiply-adds."""

    @property
    def multiply_add_share(self) -> float:
        return _share(self.main_loop)


def _share(mnemonics: list[str]) -> float:
    return sum(bool(_MULTIPLY_ADD.match(x)) for x in mnemonics) / max(len(mnemonics), 1)


def _run(command: list[str | Path], folder: str, source: str, **environment: str) -> str:
    Path(folder, "kernel.cl").write_text(source)
    result = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if result.returncode:
        raise CompilerFailure(result.stdout + result.stderr)
    return result.stdout + result.stderr


def _tool(pattern: str) -> Path:
    found = max(_TOOLS.glob(pattern), default=None)
    if found is None:
        raise CompilerFailure("Fetch the vendors' compilers first: python dev.py compilers")
    return found


def assemble(program: KernelProgram, target: str) -> Assembly:
    vendors: dict[str, Callable[[KernelProgram, str, str], Assembly]]
    vendors = {"intel": _intel, "amd": _amd, "nvidia": _nvidia}
    with tempfile.TemporaryDirectory() as folder:
        return vendors[PROFILES[target].family.partition("-")[0]](program, target, folder)


def _intel(program: KernelProgram, target: str, folder: str) -> Assembly:
    libraries = _tool("intel/usr/lib/x86_64-linux-gnu")
    command: list[str | Path] = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    command += [_tool("intel/usr/bin/ocloc*"), "compile", "-file", "kernel.cl"]
    command += ["-device", _OCLOC_DEVICES[target], "-options", " ".join(program.build_options)]
    _run(command, folder, program.source, IGC_ShaderDumpEnable="1", IGC_DumpToCustomDir=folder)
    # The compiler tries several widths, and describes the one that it keeps.
    kept = next(Path(folder).glob("*.zeinfo")).read_text()
    width = _field(r"simd_size: +(\d+)", kept)
    dump = max(Path(folder).glob(f"*simd{width}_*.asm"), key=lambda file: file.stat().st_mtime_ns)
    text, lines = dump.read_text(errors="replace"), []
    for line in text.splitlines():
        code = re.sub(r"^\s*\(.*?\)", "", line.partition("//")[0]).strip()
        lines.append(re.sub(r"^mad\b", "mad:f", code) if code.count(":f") > 1 else code)
    registers = len(set(re.findall(r"\br(\d+)\b", " ".join(lines))))
    spills = bool(re.search(r"(spill|private)_size: +[1-9]|usage: +(spill|private|single)", kept))
    return Assembly(
        text, registers, spills, _field(r"eu_thread_count: +(\d+)", kept), _main_loop(lines)
    )


def _amd(program: KernelProgram, target: str, folder: str) -> Assembly:
    command: list[str | Path] = [*_CLANG, "-O3", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}"]
    command += [f"--rocm-device-lib-path={_tool('amd/lib/amdgcn/bitcode')}", *program.build_options]
    text = _run([*command, "-w", "-S", "kernel.cl", "-o", "-"], folder, program.source)
    # An instruction of RDNA 3 may hold two operations.
    lines = [x.strip() for line in text.splitlines() for x in line.partition(";")[0].split("::")]
    registers, scratch, waves = (
        _field(rf"; {name}: (\d+)", text[text.index("; Kernel info") :])
        for name in ("NumVgprs", "ScratchSize", "Occupancy")
    )
    return Assembly(text, registers, scratch > 0, waves, _main_loop(lines))


def _nvidia(program: KernelProgram, target: str, folder: str) -> Assembly:
    """The PTX is clang's, which NVIDIA's own front end need not match."""
    command: list[str | Path] = [*_CLANG, "-O3", "-target", "nvptx64--nvidiacl", "-march=sm_80"]
    command += ["-Xclang", "-mlink-builtin-bitcode", "-Xclang", "/usr/lib/clc/nvptx64--nvidiacl.bc"]
    _run([*command, *program.build_options, "-w", "-S", "kernel.cl"], folder, program.source)
    ptxas = _tool("lib/*/site-packages/nvidia/cuda_nvcc/bin/ptxas")
    log = _run([ptxas, "-v", "-arch=sm_90", "kernel.s"], folder, program.source)
    text, registers = Path(folder, "kernel.s").read_text(), _field(r"Used (\d+) registers", log)
    lines = [re.sub(r"@!?%p\d+ |;|//.*|[{}]", "", line).strip() for line in text.splitlines()]
    spills = bool(re.search(r"\b[1-9]\d* bytes spill", log))
    return Assembly(text, registers, spills, min(512 // registers, 16), _main_loop(lines))


def _field(pattern: str, text: str) -> int:
    found = re.search(pattern, text)
    if not found:
        raise CompilerFailure(f"the compiler's output has no {pattern}")
    return int(found[1])


def _main_loop(lines: list[str]) -> list[str]:
    labels: dict[str, int] = {}
    loops = []
    for position, line in enumerate(lines):
        if line.endswith(":"):
            labels[line[:-1]] = position
        elif line and line.split()[-1] in labels:
            body = lines[labels[line.split()[-1]] : position + 1]
            names = (x.split()[0] for x in body if x and x[0] != "." and x[-1] != ":")
            loops.append([x for x in names if not x.startswith(_NOT_ISSUED)])
    return max(loops, key=_share, default=[])


def check_strict_opencl_1_2(source: str) -> None:
    """Build as plain OpenCL C 1.2, with no extension and no `double`, warnings being errors."""
    command: list[str | Path] = [*_CLANG, "-cl-std=CL1.2", "-target", "spir64"]
    command += ["-Xclang", "-cl-ext=-all", "-pedantic", "-Werror", "-fsyntax-only", "kernel.cl"]
    with tempfile.TemporaryDirectory() as folder:
        _run(command, folder, source)
