import importlib
import pkgutil

import ops_library
from ocl_dsl.frontend.source import DslFunction
from ops_library.dispatch import stored_names


def test_every_function_of_the_library_has_a_stored_name():
    """Otherwise the calls that use it could not be tuned."""
    found = pkgutil.walk_packages(ops_library.__path__, "ops_library.")
    modules = [importlib.import_module(x.name) for x in found if "diagnostics" not in x.name]
    functions = [x for m in modules for x in vars(m).values() if isinstance(x, DslFunction)]
    assert len(functions) > 300
    assert [x for x in functions if not stored_names.family_of(x)] == []
