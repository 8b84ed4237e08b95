"""Adds the device's launches and copies to `torch.profiler`, which takes them only from Kineto."""

import bisect
import functools
import json
from pathlib import Path
from typing import Any

from torch.autograd import profiler
from torch.autograd.profiler_util import FunctionEvent

from backend_bridge import device_module
from backend_bridge.core import internals
from backend_bridge.core.current import DEVICE_TYPE
from ocl_dsl.runtime.driver.timeline import Span

_TRACKS = 1 << 30
"""Where the devices' numbers start among a trace's processes."""


def _spans(profile: Any) -> list[Span]:
    recording = getattr(profile, "_ocl_recording", None)
    return recording._timeline.spans() if recording else []


def _add_events(events: list[Any], spans: list[Span], origin_ns: int) -> list[Any]:
    """Each span goes to the innermost op that its thread was in when it was enqueued."""
    ops = sorted(events, key=lambda x: (x.time_range.start, -x.time_range.end))
    starts, entered = [x.time_range.start for x in ops], 0
    open_ops: list[Any] = []
    added, first_id = list[Any](), max((x.id for x in events), default=0) + 1
    for span in sorted(spans, key=lambda x: x.enqueued_ns):
        now, micros = (span.enqueued_ns - origin_ns) / 1e3, span.seconds * 1e6
        before, entered = entered, bisect.bisect(starts, now)
        open_ops = [x for x in (*open_ops, *ops[before:entered]) if x.time_range.end > now]
        for op in [x for x in open_ops if x.device_resource_id == span.thread][-1:]:
            op.append_kernel(span.name, span.device, micros)
        start = now + span.delay * 1e6
        place = {"device_type": internals.DEVICE_KIND, "device_index": span.device}
        times = start, start + micros
        number = first_id + len(added)
        added.append(
            FunctionEvent(number, span.name, 0, *times, stack=[], use_device=DEVICE_TYPE, **place)
        )
    return sorted(events + added, key=lambda x: (x.time_range.start, -x.time_range.end))


def _add_tracks(path: Path, spans: list[Span]) -> None:
    trace = json.loads(path.read_bytes())
    origin_ns, events = trace.get("baseTimeNanoseconds", 0), trace["traceEvents"]
    for index in {x.device for x in spans}:
        title = {"name": f"{DEVICE_TYPE}:{index}"}
        events.append({"ph": "M", "name": "process_name", "pid": _TRACKS + index, "args": title})
    for span in spans:
        start = (span.enqueued_ns - origin_ns) / 1e3 + span.delay * 1e6
        place = {"pid": _TRACKS + span.device, "tid": 0, "ts": start, "dur": span.seconds * 1e6}
        events.append({"ph": "X", "cat": "kernel", "name": span.name, **place})
    path.write_text(json.dumps(trace), encoding="utf-8")


def install() -> None:
    kind: Any = profiler.profile
    start, stop = kind._start_trace, kind.__exit__
    parse, export = kind._parse_kineto_results, kind.export_chrome_trace

    def start_too(self: Any) -> None:
        start(self)
        if self.use_device == DEVICE_TYPE:
            self._ocl_recording = device_module.profile().__enter__()

    def stop_too(self: Any, *error: Any) -> Any:
        if recording := getattr(self, "_ocl_recording", None):
            recording.__exit__()
        return stop(self, *error)

    def parse_too(self: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        events, spans = parse(self, result, *args, **kwargs), _spans(self)
        return _add_events(events, spans, result.trace_start_ns()) if spans else events

    @functools.wraps(export)
    def export_too(self: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        export(self, path, *args, **kwargs)
        if spans := _spans(self):
            _add_tracks(Path(path), spans)

    kind._start_trace, kind.__exit__ = start_too, stop_too
    kind._parse_kineto_results, kind.export_chrome_trace = parse_too, export_too
