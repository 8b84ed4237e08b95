"""The loaded library, if there is one, with the types of its functions."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_int64, c_size_t, c_void_p, py_object
from typing import Any

from backend_bridge.core.native import building

PYTHON_KEY = "PrivateUse2"
"""The library takes over some ops, and finds their Python kernels under this dispatch key."""
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "install": (None, c_int, c_void_p, c_size_t, c_size_t),
    "take_op": (None, c_char_p, c_char_p, c_char_p),
    "open": (None, c_int, c_void_p, c_void_p, c_size_t, c_size_t),
    "settle": (c_char_p, c_int, c_void_p),
    "set_device_count": (None, c_int),
    "current_device": (c_int,),
    "set_device": (None, c_int),
    "set_tracing": (None, c_bool),
    "take": (c_int64, c_int, c_int64),
    "adopt": (c_int64, c_int, c_void_p, c_int64, c_int64),
    "retain": (c_int64, c_int64),
    "release": (None, c_int64, py_object),
    "give_up": (c_int64, c_int),
    "figures": (None, c_int, c_bool, c_void_p),
    "on_reuse": (None, c_void_p),
    "has_missed": (c_bool,),
    "keep": (None, c_int64, c_void_p, c_void_p),
    "drop": (None, c_int64),
    "pause": (None, c_int),
    "next_dead": (c_int64,),
}


class _Functions:
    """It is false until the library has been loaded."""

    def __bool__(self) -> bool:
        return bool(vars(self))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)


native = _Functions()


def load() -> None:
    if library := building.load():
        for name, (result, *arguments) in _SIGNATURES.items():
            # These keep the GIL, as none of them waits.
            setattr(native, name, ctypes.PYFUNCTYPE(result, *arguments)((f"ocl_{name}", library)))
