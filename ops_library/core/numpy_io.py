"""Lets an op over device arrays take and return NumPy arrays."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ocl_dsl.errors import ArgumentError
from ocl_dsl.runtime.arrays import autograd, host
from ocl_dsl.runtime.arrays.array import Array
from ocl_dsl.runtime.driver.device import Borrowed, get_device


def accepts_numpy(op: Callable[..., Array]) -> Callable[..., Any]:
    """The result is `out` if given, else a NumPy array unless some operand is on a device."""

    @functools.wraps(op)
    def hosted(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        hosts = {id(x): host.from_numpy(x) for x in given if isinstance(x, np.ndarray)}
        if not hosts:
            return op(*args, **kwargs)
        out = kwargs.get("out")
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ArgumentError("out is read-only")
        devices = [x.device for x in given if isinstance(x, Array)]
        device = devices[0] if devices else get_device()
        mirrors = host.mirror(list(hosts.values()), device)
        if is_borrowed := any(isinstance(x.buffer, Borrowed) for x in mirrors.values()):
            device.hold(mirrors)

        def placed(value: Any) -> Any:
            return mirrors[hosts[id(value)]] if id(value) in hosts else value

        result = op(*map(placed, args), **{name: placed(x) for name, x in kwargs.items()})
        if isinstance(out, np.ndarray):
            autograd.mark_overwritten(autograd.tensors_behind([out]))
            host.copy_back(hosts[id(out)], result)
        if is_borrowed:
            device.synchronize()
        return out if isinstance(out, np.ndarray) else result if devices else result.numpy()

    return hosted
