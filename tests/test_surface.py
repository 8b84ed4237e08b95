"""What programs may rely on. A released line of the list can only gain optional parameters."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest

import ocl_dsl
from cli.main import main
from ocl_dsl.autotune.tuner import Autotuner
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Device
from ocl_dsl.runtime.jit.compiled import CompiledKernel
from ocl_dsl.runtime.jit.launcher import Kernel
from tests.kernels import add
from tests.support import ROOT

PACKAGES = ("backend_bridge", "cli", "ocl_dsl", "ops_library", "tuning_db")
LISTED = Path(__file__).with_name("public_surface.txt")


KERNEL_MEMBERS = ("run", "warmup")
MEMBERS = {
    Array: (
        *("device", "dtype", "ndim", "shape", "size", "strides"),
        *("empty", "from_numpy", "numpy", "transposed"),
    ),
    Autotuner: (*KERNEL_MEMBERS, "best_config", "configs"),
    CompiledKernel: ("ir", "resources", "source"),
    Device: ("index", "name", "queue", "synchronize"),
    Kernel: (*KERNEL_MEMBERS, "compile"),
}
"""Of the objects that public functions return. Their other members are the package's own."""


def packages():
    for root in map(importlib.import_module, PACKAGES):
        yield root
        inner = pkgutil.walk_packages(root.__path__, f"{root.__name__}.")
        yield from (importlib.import_module(x.name) for x in inner if x.ispkg)


def public_names():
    for package in packages():
        prefix = package.__name__.replace("backend_bridge.device_module", "torch.ocl")
        yield from ((f"{prefix}.{x}", getattr(package, x)) for x in package.__all__)


def public_members():
    kernel = ocl_dsl.autotune([ocl_dsl.Config({})])(add)
    samples = {
        Array: Array.empty(1, ocl_dsl.language.int32),
        Autotuner: kernel,
        Device: ocl_dsl.devices()[0],
    }
    for kind, names in MEMBERS.items():
        for name in names:
            owner = kind if hasattr(kind, name) else samples[kind]
            yield f"{kind.__name__}.{name}", getattr(owner, name)


def shown(default):
    is_plain = isinstance(default, int | float | str | tuple | None)
    return default if is_plain or default is inspect.Parameter.empty else ...


def parameters(value):
    value = getattr(value, "fn", value)
    is_ours = getattr(value, "__module__", "").startswith(PACKAGES)
    if inspect.isclass(value) and is_ours and "__init__" in vars(value):
        return parameters(value.__init__).replace("self, ", "").replace("(self)", "()")
    if not inspect.isfunction(value):
        return ""
    signature = inspect.signature(value)
    bare = [
        x.replace(annotation=x.empty, default=shown(x.default))
        for x in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def surface():
    lines = [name + parameters(value) for name, value in (*public_names(), *public_members())]
    for name, command in {"": main, **main.commands}.items():
        flags = [y for x in command.params for y in x.opts]
        lines.append(" ".join(filter(None, ["ocl-tune", name, *flags])))
    return sorted(lines)


def test_the_public_surface_is_the_listed_one():
    assert surface() == LISTED.read_text(encoding="utf-8").splitlines()


def test_public_functions_and_classes_have_docstrings():
    assert not [name for name, value in public_names() if callable(value) and not value.__doc__]


@pytest.mark.parametrize("package", PACKAGES)
def test_type_checkers_may_read_it(package):
    assert (ROOT / package / "py.typed").exists()


if __name__ == "__main__":
    print("\n".join(surface()))
