"""What programs may rely on. A released line of the list can only gain optional parameters."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import click
import pytest

from cli.main import main
from tests.support import ROOT

PACKAGES = ("backend_bridge", "cli", "ocl_dsl", "ops_library", "tuning_db")
LISTED = Path(__file__).with_name("public_surface.txt")


def packages():
    for root in map(importlib.import_module, PACKAGES):
        yield root
        inner = pkgutil.walk_packages(root.__path__, f"{root.__name__}.")
        yield from (importlib.import_module(x.name) for x in inner if x.ispkg)


def public_names():
    for package in packages():
        prefix = package.__name__.replace("backend_bridge.device_module", "torch.ocl")
        yield from ((f"{prefix}.{x}", getattr(package, x)) for x in package.__all__)


def parameters(value):
    value = getattr(value, "fn", value)
    is_ours = getattr(value, "__module__", "").startswith(PACKAGES)
    if inspect.isclass(value) and is_ours and "__init__" in vars(value):
        return parameters(value.__init__).replace("self, ", "").replace("(self)", "()")
    if not inspect.isfunction(value):
        return ""
    signature = inspect.signature(value)
    bare = [
        x.replace(annotation=x.empty, default=x.empty if x.default is x.empty else ...)
        for x in signature.parameters.values()
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=...")


def surface():
    lines = [name + parameters(value) for name, value in public_names()]
    for name, command in {"": main, **main.commands}.items():
        flags = [y for x in command.params if isinstance(x, click.Option) for y in x.opts]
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
