"""Starts a worker process, and calls it with a time limit."""

import atexit
import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping
from typing import Any

from ocl_dsl.errors import OclDslError

# multiprocessing would run the user's script again.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[1:]; "
    "from ocl_dsl.runtime.workers.serving import serve; serve()"
)
_ENDED = object()
_WAIT_SECONDS = 0.2


class WorkerLost(OclDslError):
    """The worker is gone. `status` says whether it `crashed` or `hung`."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Worker:
    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable or "python", "-c", _PROGRAM, *map(os.path.abspath, sys.path)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Ctrl-C is for the parent, and must not look like a candidate's crash.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._receive, daemon=True)
        self._reader.start()
        self._owner = os.getpid()
        atexit.register(self.close)

    def call(self, method: str, *arguments: Any, limit: float) -> Any:
        """An error of ours in the worker is raised here. Any other ends the worker."""
        assert self._process.stdin is not None
        try:
            with contextlib.suppress(OSError):
                pickle.dump((method, arguments), self._process.stdin, pickle.HIGHEST_PROTOCOL)
                self._process.stdin.flush()
            reply = self._reply(limit)
            if reply is _ENDED:
                raise WorkerLost("crashed", self._last_words())
        except BaseException as error:
            self.close()
            if isinstance(error, queue.Empty):
                raise WorkerLost("hung", f"it did not finish in {limit:.0f} s") from None
            raise
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _reply(self, limit: float) -> Any:
        """In short waits, since Ctrl-C does not end one on Windows."""
        end = time.monotonic() + limit
        while (left := end - time.monotonic()) > _WAIT_SECONDS:
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=_WAIT_SECONDS)
        return self._replies.get(timeout=max(left, 0))

    def close(self) -> None:
        atexit.unregister(self.close)
        if os.getpid() != self._owner:
            return
        self._process.kill()
        # A process that is stuck in a GPU's driver may be slow to die.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        for stream in (self._process.stdin, self._log):
            with contextlib.suppress(OSError):
                assert stream is not None
                stream.close()

    def _receive(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stream, contextlib.suppress(Exception):
            while True:
                self._replies.put(pickle.load(stream))
        self._replies.put(_ENDED)

    def _last_words(self) -> str:
        self._process.kill()
        status = self._process.wait()
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 300, 0))
        said = " ".join(self._log.read().decode(errors="replace").split())
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"{cause}: {said}" if said else str(cause)
