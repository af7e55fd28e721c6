"""Runs a kernel as a server does when it decodes: captured once for each batch size, then replayed on new inputs."""

from __future__ import annotations

import itertools
import statistics
import sys
from dataclasses import dataclass

import torch
from torch import Tensor

from .guards import Guards
from .interface import Call, Kernel


@dataclass
class _Capture:
    graph: torch.cuda.CUDAGraph
    inputs: dict[str, Tensor]
    call: Call
    y: Tensor
    buffers: list[object]


class Graphs:
    def __init__(self, kernel: Kernel, guards: Guards) -> None:
        self._kernel, self._guards = kernel, guards
        self._captures: dict[int, _Capture] = {}

    def _capture(self, tensors: dict[str, Tensor]) -> _Capture:
        # Other values than the call's, so that whatever the capture bakes in is wrong at the first replay.
        inputs = {name: self._guards.copy(tensor.roll(1, dims=0), name) for name, tensor in tensors.items()}
        inputs["x"].neg_()
        with self._guards.intercept():
            self._kernel.run(Call(**inputs))  # compiles, which a capture may not
        graph, call = torch.cuda.CUDAGraph(), Call(**inputs)
        buffers: list[object] = []
        with torch.cuda.graph(graph), self._guards.pin(buffers), self._guards.intercept():
            y = self._kernel.run(call)
        return _Capture(graph, inputs, call, y, buffers)

    def prepare(self, tensors: dict[str, Tensor]) -> _Capture:
        """The capture for this batch size, with `tensors` as its inputs. Its replay poisons its buffers again."""
        tokens = len(tensors["x"])
        if tokens not in self._captures:
            self._captures[tokens] = self._capture(tensors)
        capture = self._captures[tokens]
        for name, tensor in tensors.items():
            capture.inputs[name].copy_(tensor)
        return capture


def log_time(kernel: Kernel, call: Call, runs: int) -> None:
    """Writes a call's device time to the log. A graph leaves Python out of it, and it has no guards to fill."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel.run(call)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(runs + 1)]
    graph.replay()
    events[0].record()
    for event in events[1:]:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    median = statistics.median(start.elapsed_time(end) for start, end in itertools.pairwise(events))
    print(f"{len(call.x)} tokens: {median:.3f} ms (median of {runs}); {call.dispatch}", file=sys.stderr)
