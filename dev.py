"""Sets up a virtual environment with pinned versions, and runs a task in it."""

from __future__ import annotations  # An old Python must get as far as the check of its version.

import argparse
import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import venv
import zipapp
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent
OCLGRIND = (
    *("oclgrind", "--data-races", "--uniform-writes"),
    *("--local-mem-size", "32768", "--max-wgsize", "256"),
    # With optimisation, Oclgrind 21.10 widens a vector comparison's 1 to 255.
    *("--build-options", "-cl-opt-disable"),
)
_TOOLS = {
    "oclgrind": "oclgrind",
    "clang-19": "clang-19 libclc-19",
    "cmake": "cmake make g++",
    "qemu-x86_64": "qemu-user",
}
_PYTEST = ("-m", "pytest", "-n", "auto", "--maxprocesses", "8", "--dist", "worksteal")
_KERNEL_TESTS = (*_PYTEST, "-m", "kernels")
DRIVERS = {
    "bundled": "PoCL 3.0",
    **{f"pocl-{version}": f"PoCL {version}" for version in ("3.1", "5", "6", "7")},
    "intel": "Intel",
}
"""Each CPU driver, and what its platform calls itself."""
_WHEEL_TAGS = {
    "linux": [f"manylinux{x}_x86_64" for x in ("2014", *(f"_2_{n}" for n in range(17, 29)))],
    "macos": ["macosx_14_0_arm64"],
    "windows": ["win_amd64"],
}

Task = Callable[[list[str]], None]
TASKS: dict[str, Task] = {}


def task(function: Task) -> Task:
    TASKS[function.__name__] = function
    return function


def run(*command: str | Path, **environment: str) -> None:
    if status := subprocess.run(command, cwd=ROOT, env=os.environ | environment).returncode:
        raise SystemExit(status)


def pinned(name: str) -> list[str]:
    lines = (ROOT / "requirements" / f"{name}.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def environment_with(name: str, *packages: str) -> Path:
    """The Python of a virtual environment, which is set up again when its packages change."""
    folder = ROOT / f".venv-{name}"
    interpreter = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / "installed.txt"
    wanted = "\n".join([*packages, (ROOT / "pyproject.toml").read_text()])
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"Setting up {folder.name}", flush=True)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        run(interpreter, "-m", "pip", "install", "--quiet", *packages)
        stamp.write_text(wanted)
    return interpreter


def python() -> Path:
    return environment_with("dev", *pinned("dev"), "--editable", ".")


def python_with_a_driver() -> Path:
    """Stop with advice unless a kernel can really be built and run."""
    run(python(), "-m", "examples.vector_add")
    return python()


@task
def demo(arguments: list[str]) -> None:
    """tune briefly, then run a small network on `ocl` and on the CPU"""
    run(python_with_a_driver(), "-m", "cli", "--budget", "25", *arguments)
    run(python(), "-m", "examples.small_network")


@task
def test(arguments: list[str]) -> None:
    """run the tests; further arguments go to pytest"""
    run(python_with_a_driver(), *_PYTEST, "-m", "not tools and not emulated", *arguments)


@task
def lint(arguments: list[str]) -> None:
    """run ruff, mypy and import-linter"""
    tools = python().parent
    run(tools / "ruff", "check", *arguments)
    run(tools / "ruff", "format", "--check")
    run(tools / "mypy")
    run(tools / "lint-imports")


@task
def docs(arguments: list[str]) -> None:
    """build the manual as a site, strictly, into build/site"""
    build = ("-m", "mkdocs", "build", "--strict", *arguments)
    run(environment_with("docs", *pinned("docs")), *build, NO_MKDOCS_2_WARNING="1")


def _unpack_from_debian(suite: str, packages: list[str], folder: Path) -> None:
    """With all that they depend on, and without installing anything."""
    with tempfile.TemporaryDirectory() as name:
        state = Path(name)
        signer = "signed-by=/usr/share/keyrings/debian-archive-keyring.gpg"
        (state / "sources.list").write_text(
            f"deb [{signer}] http://deb.debian.org/debian {suite} main"
        )
        (state / "status").touch()
        (state / "lists").mkdir()
        settings = {"Etc::SourceList": state / "sources.list", "Etc::SourceParts": "/dev/null"}
        settings |= {
            "State::Lists": state / "lists",
            "State::status": state / "status",
            "Cache": state,
        }
        apt = ["apt-get", "-qqy", "-oAPT::Sandbox::User=root"]
        apt += (f"-oDir::{key}={value}" for key, value in settings.items())
        run(*apt, "update")
        run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
        for package in state.glob("archives/*.deb"):
            run("dpkg", "--extract", package, folder)


@task
def compilers(arguments: list[str]) -> None:
    """fetch the vendors' GPU compilers, which `targets` needs (Debian on x86-64)"""
    tools = environment_with("compilers", *pinned("compilers")).parents[1]
    if not (tools / "amd/lib/amdgcn").exists():
        if not shutil.which("micromamba"):
            raise SystemExit(
                "Install micromamba first, which takes AMD's libraries from conda-forge"
            )
        create = ("micromamba", "create", "-qy", "--no-deps", "-p", tools / "amd")
        run(*create, "-c", "conda-forge", "rocm-device-libs=6.4.3")
    if not (tools / "intel").exists():
        # Debian 12's own is older than Xe2.
        _unpack_from_debian("forky", ["intel-ocloc", "libigc2", "libigdfcl2"], tools / "partial")
        (tools / "partial").rename(tools / "intel")


@task
def targets(arguments: list[str]) -> None:
    """check the gpu schedule with vendors' compilers and Oclgrind, emulate CPUs, build the C++"""
    if missing := [packages for tool, packages in _TOOLS.items() if not shutil.which(tool)]:
        raise SystemExit(f"Install these first: sudo apt install {' '.join(missing)}")
    compilers([])
    run(python(), *_PYTEST, "-m", "tools", *arguments)
    small_kernels = ("-m", "kernels and not large or emulated", "--schedule", "gpu")
    run(*OCLGRIND, python(), *_PYTEST, *small_kernels, *arguments, OCL_DSL_DEVICE="0")


@contextlib.contextmanager
def only_driver(name: str) -> Iterator[dict[str, str]]:
    """Install a CPU driver if need be, and give the environment in which it is device 0."""
    if name not in DRIVERS:
        raise SystemExit(f"Name one of these drivers: {', '.join(DRIVERS)}")
    with tempfile.TemporaryDirectory() as vendors:
        environment = {"OCL_ICD_VENDORS": vendors, "OCL_DSL_DEVICE": "0"}
        if name == "intel":
            libraries = environment_with("intel", *pinned("intel")).parents[1] / "lib"
            # The runtime's own .icd file holds a wrong path.
            Path(vendors, "intel.icd").write_text(str(libraries / "libintelocl.so"))
            environment["LD_LIBRARY_PATH"] = str(libraries)
        elif name != "bundled":
            shutil.copy(_pocl_icd(name.removeprefix("pocl-")), vendors)
        found = "ocl_dsl.devices()[0].spec.platform"
        check = f"import ocl_dsl; assert {DRIVERS[name]!r} in {found}, {found}"
        run(python(), "-c", check, **environment)
        yield environment


def _pocl_icd(version: str) -> Path:
    prefix = Path("/") if version == "3.1" else ROOT / f".venv-pocl-{version}"
    icd = prefix / "etc/OpenCL/vendors/pocl.icd"
    if not icd.exists():
        if version == "3.1":
            raise SystemExit("Install Debian 12's PoCL first: sudo apt install pocl-opencl-icd")
        if not shutil.which("micromamba"):
            raise SystemExit("Install micromamba first, which takes PoCL from conda-forge")
        run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", f"pocl-cpu={version}")
    return icd


@task
def driver(arguments: list[str]) -> None:
    """on the CPU driver that is named first, run the kernel tests, or Python with the arguments"""
    with only_driver(arguments[0] if arguments else "") as environment:
        run(python(), *(arguments[1:] or _KERNEL_TESTS), **environment)


@task
def drivers(arguments: list[str]) -> None:
    """run the kernel tests on PoCL 3.0 to 7 and on Intel's runtime (Linux x86-64)"""
    failed = []
    for name in DRIVERS:
        print(f"Driver: {name}", flush=True)
        try:
            driver([name, *_KERNEL_TESTS, *arguments])
        except SystemExit as stop:
            failed.append(f"{name} ({stop})")
    if failed:
        raise SystemExit(f"Failed on {', '.join(failed)}")


@task
def pack(arguments: list[str]) -> None:
    """pack `ocl-tune check` with its wheels, for a machine that has only Python and torch"""
    import tomllib  # An old Python lacks it.

    parser = argparse.ArgumentParser("dev.py pack")
    parser.add_argument("--python", default="{}.{}".format(*sys.version_info), help="its version")
    parser.add_argument("--platform", choices=_WHEEL_TAGS, default="linux")
    parser.add_argument("--no-cpu-driver", action="store_true", help="leave the bundled PoCL out")
    parser.add_argument("--output", type=Path, default=ROOT / "dist" / "ocl-dsl-check.pyz")
    chosen = parser.parse_args(arguments)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    has_pocl = chosen.platform == "linux" and not chosen.no_cpu_driver
    left_out = ("torch",) if has_pocl else ("torch", "pocl")
    # pip would judge markers by this machine, so they are dropped, and Windows' colorama is named.
    needed = [x.partition(";")[0] for x in project["dependencies"] if not x.startswith(left_out)]
    target = [f"--platform={tag}" for tag in _WHEEL_TAGS[chosen.platform]]
    target += [f"--python-version={chosen.python}", "--only-binary=:all:"]
    pip = (environment_with("pack", "pip"), "-m", "pip", "--quiet")
    with tempfile.TemporaryDirectory() as folder:
        run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, ".")
        run(*pip, "download", "--dest", folder, *target, *needed, "pip", "colorama")
        shutil.copy(ROOT / "cli" / "packed.py", Path(folder, "__main__.py"))
        chosen.output.parent.mkdir(parents=True, exist_ok=True)
        zipapp.create_archive(folder, chosen.output)
    print(f"Copy {chosen.output} to the machine, and run: python {chosen.output.name}")


@task
def torch(arguments: list[str]) -> None:
    """test the ocl device, with each executor and with no cache, on the torch named first"""
    if not arguments:
        raise SystemExit("Name a version of torch, such as 2.14.1")
    version, *options = arguments
    others = [line for line in pinned("dev") if not line.startswith("torch==")]
    interpreter = environment_with(f"torch-{version}", *others, f"torch=={version}", "-e", ".")
    for manner in ((), ("--no-executor",), ("--no-launch-cache",)):
        run(interpreter, *_PYTEST, "tests/backend_bridge", *manner, *options)


@task
def endure(arguments: list[str]) -> None:
    """press Ctrl-C 200 times, exit 100 times, and look for leaks over 20,000 training steps"""
    check = ("-m", "tests.backend_bridge.endurance", *arguments)
    run(python_with_a_driver(), *check, OCL_DSL_FALLBACK="silent")


@task
def asan(arguments: list[str]) -> None:
    """run the native executor's tests with it built under GCC's AddressSanitizer"""
    names = ("libasan.so", "libstdc++.so")  # It needs the second in order to follow exceptions.
    asked = (subprocess.check_output(["g++", f"-print-file-name={x}"], text=True) for x in names)
    tests = [f"tests/backend_bridge/{x}" for x in ("core", "device_module", "test_training.py")]
    environment = {"LD_PRELOAD": " ".join(map(str.strip, asked)), "ASAN_OPTIONS": "detect_leaks=0"}
    # Its `dlopen` forgets the caller's own search path, on which the bundled driver lies.
    (bundled,) = python().parents[1].glob("lib/*/site-packages/pyopencl/.libs")
    environment["LD_LIBRARY_PATH"] = str(bundled)
    with tempfile.TemporaryDirectory() as cache:
        environment |= {"CXX": "g++ -fsanitize=address -g", "OCL_DSL_CACHE_DIR": cache}
        check = "import torch, backend_bridge; assert torch.ocl.executor() == 'native'"
        run(python(), "-c", check, **environment)
        run(python(), *_PYTEST, *tests, *arguments, **environment)


@task
def opinfo(arguments: list[str]) -> None:
    """compare the ocl device with the CPU on torch's own samples of its ops"""
    check = ("-m", "tests.backend_bridge.op_database", *arguments)
    run(python_with_a_driver(), *check, OCL_DSL_FALLBACK="silent")


@task
def changes(arguments: list[str]) -> None:
    """show how the library's OpenCL C differs between two commits, or a commit and this folder"""
    if len(arguments) not in (1, 2):
        raise SystemExit("Name one commit or two")
    with tempfile.TemporaryDirectory() as folder:
        written = [Path(folder, name) for name in ("old", "new")]
        for output, commit in zip(written, [*arguments, None], strict=False):
            tree = output.with_suffix(".tree") if commit else ROOT
            if commit:
                archive = output.with_suffix(".zip")
                run(
                    "git",
                    "archive",
                    "--output",
                    archive,
                    commit,
                )
                shutil.unpack_archive(archive, tree)
            # Each commit's own script knows its layout, and this folder's cases serve both.
            script = tree / "tests" / "backend_bridge" / "sources.py"
            if commit:
                shutil.copy(ROOT / "tests" / "backend_bridge" / "cases.py", script.parent)
            run(python(), script, output, PYTHONPATH=str(tree))
        run("git", "diff", "--no-index", *written)
        print("The OpenCL C is the same")


@task
def postgres(arguments: list[str]) -> None:
    """share a search through a PostgreSQL that is started on loopback, and stopped again"""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        raise SystemExit("Install this first: sudo apt install postgresql")
    # PostgreSQL refuses to run as root.
    as_user = ("runuser", "-u", "postgres", "--") if os.geteuid() == 0 else ()
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        if as_user:
            shutil.chown(folder, "postgres")
        control = (*as_user, programs / "pg_ctl", "--silent", "-D", f"{folder}/data")
        run(*control, "init", "-o", "--username=tuner --auth=trust --encoding=UTF8")
        run(*control, "start", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}")
        try:
            url = f"postgresql+psycopg://tuner@127.0.0.1:{port}/postgres"
            run(python(), "-m", "pytest", "tests/cli/test_storage.py", "--storage", url, *arguments)
        finally:
            run(*control, "stop", "-m", "fast")


@task
def triton(arguments: list[str]) -> None:
    """run the tutorials and test_core.py of the checkout of Triton that is named first"""
    checkout = Path(arguments[0] if arguments else "").resolve()
    tests = checkout / "python" / "test" / "unit" / "language" / "test_core.py"
    if not tests.exists():
        raise SystemExit(f"Name a checkout of Triton: there is no {tests}")
    run(python_with_a_driver(), "-m", "tests.triton_suite.tutorials", checkout)
    plugin = ("-p", "tests.triton_suite.plugin", "--rootdir", checkout, "-c", os.devnull)
    run(python(), *_PYTEST, *plugin, tests, "--device", "cpu", *arguments[1:])


def _python_with_libraries() -> Path:
    return environment_with("libraries", *pinned("dev"), *pinned("libraries"), "--editable", ".")


@task
def libraries(arguments: list[str]) -> None:
    """run a short job through each library that the manual names, on small public models"""
    jobs = "tests/backend_bridge/libraries/real_jobs.py"
    # They require Triton, which would be imported in place of our stand-in.
    kernels = ("liger-kernel==0.8.7", "fla-core==0.6.2", "flash-linear-attention==0.6.2")
    run(_python_with_libraries(), "-m", "pip", "install", "--quiet", "--no-deps", *kernels)
    run(_python_with_libraries(), "-m", "pytest", jobs, *arguments)


@task
def foreign(arguments: list[str]) -> None:
    """run the op tests of the checkout of Liger Kernel or flash-linear-attention that is named"""
    checkout = Path(arguments[0] if arguments else "").resolve()
    folders = [checkout / x for x in ("test/transformers", "tests/ops", "tests/modules")]
    if not (found := [x for x in folders if x.exists()]):
        raise SystemExit(f"Name a checkout of one of those libraries: {checkout} has no op tests")
    # The plugin is found by its file's name, as the checkout may have a package `tests` too.
    path = os.pathsep.join(map(str, (ROOT / "tests/triton_suite", checkout / "src", checkout)))
    plugin = ("-p", "reduced_sizes", "--rootdir", checkout, "-c", os.devnull)
    run(_python_with_libraries(), "-P", *_PYTEST, *plugin, *found, *arguments[1:], PYTHONPATH=path)


def main() -> None:
    listed = "\n".join(f"  {name:10}{function.__doc__}" for name, function in TASKS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"tasks:\n{listed}",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    chosen = parser.parse_args()
    if sys.version_info < (3, 11):  # noqa: UP036
        raise SystemExit("ocl-dsl needs Python 3.11 or newer")
    TASKS[chosen.task](chosen.arguments)


if __name__ == "__main__":
    main()
