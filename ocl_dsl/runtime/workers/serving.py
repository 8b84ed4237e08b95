"""The worker process: it answers pickled calls on one object, over its standard streams.

The call `open` makes that object from a name such as "module:Class", and `release` drops it.
"""

import os
import pickle
import pkgutil
import queue
import threading
from typing import Any, BinaryIO

from ocl_dsl.errors import DeviceError, OclDslError

_IDLE_SECONDS = 20
"""Between searches it waits this long for another, which saves starting the driver again."""


def serve() -> None:
    # A kernel or a driver that prints must not get in among the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # On Windows, a driver that looks at stdin as it loads would wait for our read to end.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    calls: queue.SimpleQueue[tuple[str, tuple[Any, ...]]] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(requests, calls), daemon=True).start()
    served = None
    while True:
        try:
            method, arguments = calls.get(timeout=None if served else _IDLE_SECONDS)
        except queue.Empty:
            os._exit(0)
        reply: Any = None
        try:
            if method == "open":
                served = pkgutil.resolve_name(arguments[0])(*arguments[1:])
            else:
                reply = getattr(served, method)(*arguments)
        except Exception as error:
            reply = error if isinstance(error, OclDslError) else DeviceError(repr(error))
        if method == "release":
            served = None
        pickle.dump(reply, replies)
        replies.flush()


def _receive(stream: BinaryIO, calls: "queue.SimpleQueue[Any]") -> None:
    """On its own thread, so that the parent's end stops even a kernel that hangs."""
    try:
        while True:
            calls.put(pickle.load(stream))
    finally:
        os._exit(0)
