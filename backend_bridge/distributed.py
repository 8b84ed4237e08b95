"""The `ocl` process group: gloo, with tensors staged through the host."""

import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from backend_bridge.core import internals
from backend_bridge.core.current import DEVICE_TYPE
from ocl_dsl.runtime.driver.device import synchronize_all

_NO_TIMEOUT = timedelta(0)


def _suits_gloo(tensor: Tensor) -> bool:
    return tensor.is_cpu and (tensor.is_sparse or tensor.is_contiguous())


def _downloaded(tensor: Tensor) -> Tensor:
    if _suits_gloo(tensor):
        return tensor
    host = tensor.detach().cpu()
    return host if host.is_sparse else host.contiguous()


def _sent(tensors: Any) -> Any:
    return internals.map_leaves(_downloaded, tensors)


def _blank(tensor: Tensor) -> Tensor:
    if _suits_gloo(tensor):
        return tensor
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def _received(tensors: Any) -> Any:
    return internals.map_leaves(_blank, tensors)


def _flat(tensors: Any) -> Any:
    """gloo takes the ranks' parts only end to end, where torch also allows them stacked."""
    return internals.map_leaves(torch.flatten, tensors)


class _Work(dist.Work):
    """gloo's work, and then the copies of its results to where they were asked for."""

    def __init__(self, work: dist.Work, results: Any = (), hosts: Any = ()) -> None:
        super().__init__()
        self._work = work
        self._results: list[Tensor] = internals.leaves(results)
        self._hosts: list[Tensor] = internals.leaves(hosts)
        self._delivered = False
        self._lock = threading.Lock()

    def wait(self, timeout: timedelta = _NO_TIMEOUT) -> bool:
        if not self._lock.acquire(timeout=timeout.total_seconds() or -1):
            raise RuntimeError("Operation timed out!")
        try:
            # A second wait for one of gloo's sends or receives would be for a second message.
            if not self._delivered:
                self._work.wait(timeout)
                self._deliver()
        finally:
            self._lock.release()
        return True

    def _deliver(self) -> None:
        # As in any collective, the write is hidden from autograd, and suits inference tensors.
        for result, host in zip(self._results, self._hosts, strict=True):
            if result is not host:
                with torch.inference_mode(result.is_inference()), torch.no_grad():
                    (result if result.is_sparse else result.data).copy_(host)
        self._delivered, self._hosts = True, []

    def is_completed(self) -> bool:
        return self._delivered or (self._work.is_completed() and self.wait())

    def result(self) -> list[Tensor]:
        self.wait()
        return self._results

    def get_future(self) -> torch.futures.Future[list[Tensor]]:
        # Not on gloo's threads: Python does not wait for those at exit, and a callback that starts
        # another collective could leave none free. Only `then` makes an error that C++ can see.
        start: torch.futures.Future[None] = torch.futures.Future()
        future = start.then(lambda _: self.result())
        threading.Thread(target=start.set_result, args=[None], name="ocl collective").start()
        return future

    def _source_rank(self) -> int:
        return internals.source_rank(self._work)


def _on_one(name: str, stage: Callable[[Any], Any]) -> Any:
    """A method whose results replace its first argument."""

    def method(group: "Group", tensors: Any, *args: Any, **kwargs: Any) -> _Work:
        hosts = stage(tensors)
        return _Work(getattr(group.on_host, name)(hosts, *args, **kwargs), tensors, hosts)

    return method


def _on_two(name: str, shaped: Callable[[Any], Any] = lambda tensors: tensors) -> Any:
    """A method that takes outputs, then inputs."""

    def method(group: "Group", outputs: Any, inputs: Any, *args: Any, **kwargs: Any) -> _Work:
        hosts = _received(outputs)
        work = getattr(group.on_host, name)(shaped(hosts), shaped(_sent(inputs)), *args, **kwargs)
        return _Work(work, outputs, hosts)

    return method


class Group(dist.ProcessGroup):
    """torch calls these methods by name, from Python and from C++."""

    def __init__(self, store: Any, rank: int, size: int, timeout: timedelta) -> None:
        super().__init__(rank, size)  # type: ignore[call-arg]
        self.on_host: Any = dist.ProcessGroup(store, rank, size)
        gloo = dist.ProcessGroupGloo(store, rank, size, timeout)
        internals.attach_gloo(self.on_host, gloo, "cpu")
        internals.attach_gloo(self, gloo, "cpu", DEVICE_TYPE)

    def getBackendName(self) -> str:
        return DEVICE_TYPE

    allreduce = _on_one("allreduce", _sent)
    allreduce_coalesced = _on_one("allreduce_coalesced", _sent)
    broadcast = _on_one("broadcast", _sent)
    reduce = _on_one("reduce", _sent)
    recv = _on_one("recv", _received)
    recv_anysource = _on_one("recv_anysource", _received)

    allgather = _on_two("allgather")
    allgather_coalesced = _on_two("allgather_coalesced")
    all_gather_single = _on_two("all_gather_single", _flat)
    all_gather_single_coalesced = _on_two("all_gather_single_coalesced", _flat)
    all_to_all_single = _on_two("all_to_all_single")
    gather = _on_two("gather")
    scatter = _on_two("scatter")
    reduce_scatter = _on_two("reduce_scatter")
    reduce_scatter_single = _on_two("reduce_scatter_single", _flat)
    reduce_scatter_single_coalesced = _on_two("reduce_scatter_single_coalesced", _flat)

    # The names that torch 2.11 and 2.12 call.
    _allgather_base = _on_two("_allgather_base", _flat)
    allgather_into_tensor_coalesced = _on_two("allgather_into_tensor_coalesced", _flat)
    alltoall_base = _on_two("alltoall_base")
    _reduce_scatter_base = _on_two("_reduce_scatter_base", _flat)
    reduce_scatter_tensor_coalesced = _on_two("reduce_scatter_tensor_coalesced", _flat)

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], *args: Any) -> _Work:
        """torch 2.11's gloo exchanges only the parts of one tensor."""
        sizes = [[x.numel() for x in side] for side in (outputs, inputs)]
        host = torch.empty(sum(sizes[0]), dtype=outputs[0].dtype, device="cpu")
        parts = [part.view(x.shape) for part, x in zip(host.split(sizes[0]), outputs, strict=True)]
        work = self.on_host.alltoall_base(host, torch.cat(_flat(_sent(inputs))), *sizes, *args)
        return _Work(work, outputs, parts)

    def gather_single(self, output: Tensor, tensor: Tensor, options: Any) -> _Work:
        """gloo gathers only into a list."""
        host = _blank(output)
        is_root = self.rank() == options.rootRank
        parts = [list(host.view(self.size(), *tensor.shape))] if is_root else []
        return _Work(self.on_host.gather(parts, _sent([tensor]), options), output, host)

    def send(self, tensors: Any, *args: Any, **kwargs: Any) -> _Work:
        return _Work(self.on_host.send(_sent(tensors), *args, **kwargs))

    def barrier(self, *args: Any, **kwargs: Any) -> dist.Work:
        synchronize_all()
        options = kwargs.get("opts", args[0] if args else None)
        if isinstance(options, dist.BarrierOptions):
            options.device = torch.device("cpu")
        work: dist.Work = self.on_host.barrier(*args, **kwargs)
        return work


def install() -> None:
    dist.Backend.register_backend(DEVICE_TYPE, Group, devices=[DEVICE_TYPE, "cpu"])
