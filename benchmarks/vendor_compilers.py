"""Runs vendors' GPU compilers without a GPU, and reads their assembly."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ocl_dsl.codegen.program import KernelProgram

_OCLOC_DEVICES = {"arc-a770": "acm-g10", "iris-xe": "tgllp"}
_ROCM_LIBRARIES = "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode"
TARGETS = (*_OCLOC_DEVICES, "gfx90c")


class CompilerFailure(Exception):
    pass


@dataclass(frozen=True)
class Assembly:
    text: str
    registers: int
    spills: bool
    occupancy: str
    main_loop: list[str]
    """The mnemonics of the loop that is densest in multiply-adds."""

    @property
    def multiply_add_share(self) -> float:
        return _multiply_adds(self.main_loop) / max(len(self.main_loop), 1)


def _multiply_adds(mnemonics: list[str]) -> int:
    return sum(bool(re.match(r"v_(dual_)?(fma|mac|mad)\w*_f32|mad:f|dpas", x)) for x in mnemonics)


def _run(command: list[str], folder: str, source: str, **environment: str) -> str:
    Path(folder, "kernel.cl").write_text(source)
    result = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if result.returncode:
        raise CompilerFailure(result.stdout + result.stderr)
    return result.stdout + result.stderr


def assemble(program: KernelProgram, target: str) -> Assembly:
    with tempfile.TemporaryDirectory() as folder:
        return (_intel if target in _OCLOC_DEVICES else _amd)(program, target, folder)


def _intel(program: KernelProgram, target: str, folder: str) -> Assembly:
    command = ["ocloc", "compile", "-file", "kernel.cl", "-device", _OCLOC_DEVICES[target]]
    command += ["-options", " ".join(program.build_options)]
    log = _run(
        command, folder, program.source, IGC_ShaderDumpEnable="1", IGC_DumpToCustomDir=folder
    )
    # The compiler tries several widths, and dumps the one that it keeps last.
    dump = max(Path(folder).glob("*.asm"), key=lambda file: file.stat().st_mtime_ns)
    text, width = dump.read_text(errors="replace"), _field(r"simd(\d+)", dump.name)
    lines = []
    for line in text.splitlines():
        code = re.sub(r"^\s*\(.*?\)", "", line.partition("//")[0]).strip()
        lines.append(re.sub(r"^mad\b", "mad:f", code) if code.count(":f") > 1 else code)
    registers = len(set(re.findall(r"\br(\d+)\b", " ".join(lines))))
    spills = "spill" in log.lower() or bool(re.search(r"\.spill size [1-9]", text))
    threads = f"8 threads of SIMD{width}" if target == "arc-a770" else f"7 threads of SIMD{width}"
    return Assembly(text, registers, spills, threads, _main_loop(lines))


def _amd(program: KernelProgram, target: str, folder: str) -> Assembly:
    command = ["clang-15", "-x", "cl", "-O3", "-target", "amdgcn-amd-amdhsa", f"-mcpu={target}"]
    command += [f"--rocm-device-lib-path={_ROCM_LIBRARIES}", *program.build_options]
    text = _run([*command, "-w", "-S", "kernel.cl", "-o", "-"], folder, program.source)
    lines = [line.partition(";")[0].strip() for line in text.splitlines()]
    registers, scratch, waves = (
        _field(rf"; {name}: (\d+)", text[text.index("; Kernel info") :])
        for name in ("NumVgprs", "ScratchSize", "Occupancy")
    )
    return Assembly(text, registers, scratch > 0, f"{waves} waves", _main_loop(lines))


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
            loops.append([x.split()[0] for x in body if x and x[0] != "." and x[-1] != ":"])
    return max(loops, key=lambda loop: _multiply_adds(loop) / len(loop), default=[])


def check_strict_opencl_1_2(source: str) -> None:
    """Build as plain OpenCL C 1.2, with no extension and no `double`, warnings being errors."""
    command = [
        "clang-15",
        "-x",
        "cl",
        "-cl-std=CL1.2",
        "-target",
        "spir64",
        "-Xclang",
        "-cl-ext=-all",
    ]
    with tempfile.TemporaryDirectory() as folder:
        _run([*command, "-pedantic", "-Werror", "-fsyntax-only", "kernel.cl"], folder, source)
