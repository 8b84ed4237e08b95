"""A profile of kernel times, and counts of the ops that ran on the CPU."""

import json
import os
from collections import Counter
from pathlib import Path
from typing import Self

from backend_bridge.core import fallback_log
from backend_bridge.core.native.library import native
from ocl_dsl.runtime.driver import timeline
from ocl_dsl.runtime.driver.device import run_backlogs


def fallback_counts() -> dict[str, int]:
    """How often each op has run on the CPU, the commonest first."""
    return dict(fallback_log.counts.most_common())


def reset_fallback_counts() -> None:
    """Start the counts again."""
    fallback_log.counts.clear()


class profile:
    """A context that times every kernel and copy, on every device, by the device's clock."""

    def __init__(self) -> None:
        self._timeline = timeline.Timeline()

    def __enter__(self) -> Self:
        run_backlogs()
        timeline.listeners.append(self._timeline)
        if native:
            native.pause(1)  # Python's executor runs the same lists, and has the events to hand.
        return self

    def __exit__(self, *error: object) -> None:
        timeline.listeners.remove(self._timeline)
        if native:
            native.pause(-1)

    def __str__(self) -> str:
        return self.table()

    def table(self, row_limit: int | None = None) -> str:
        """One row for each kernel and shape, the costliest first."""
        calls, seconds = Counter[str](), dict[str, float]()
        for span in self._timeline.spans():
            calls[span.name] += 1
            seconds[span.name] = seconds.get(span.name, 0) + span.seconds
        total = sum(seconds.values())
        rows = [
            f"{time * 1e3:10.3f} {time / (total or 1):6.1%} {calls[name]:7} "
            f"{time / calls[name] * 1e6:10.1f}  {name}"
            for name, time in sorted(seconds.items(), key=lambda item: -item[1])[:row_limit]
        ]
        heading = f"{'Total ms':>10} {'Share':>6} {'Calls':>7} {'Mean us':>10}  Name"
        return "\n".join([heading, *rows, f"{total * 1e3:10.3f} {'':6} {calls.total():7}"])

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a file for Perfetto or chrome://tracing, with a track for each device."""
        spans = self._timeline.spans()
        tracks = [
            {"ph": "M", "name": "process_name", "pid": index, "args": {"name": f"ocl:{index}"}}
            for index in sorted({span.device for span in spans})
        ]
        events = [
            {"ph": "X", "name": name, "pid": index, "tid": 0, "ts": start * 1e6, "dur": time * 1e6}
            for name, index, start, time, *_ in spans
        ]
        Path(path).write_text(json.dumps({"traceEvents": tracks + events}), encoding="utf-8")
