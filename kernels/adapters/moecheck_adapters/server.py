"""Answers moecheck's requests with an adapter's kernel."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

import torch
from torch import Tensor

from .environment import choose_gpu, default_device, describe
from .graphs import Graphs, log_time
from .guards import Guards, Overrun, Unchanged
from .interface import Call, Kernel, Layer, Unsupported
from .wire import Message, claim_standard_streams, read_message, write_message

CALL_TENSORS = ("x", "topk_ids", "topk_weights", "logits", "selection_bias")
OTHER_BUILD = re.compile("compiled with an unsupported toolchain|no kernel image is available")
MESSAGE_ENDS = 400  # characters kept from each end of a long exception; the log has all of it


class _LoadedLayer:
    def __init__(self, load: Callable[[Layer], Kernel], request: Message, guards: Guards) -> None:
        self._guards = guards
        tensors = {name: guards.copy(tensor, name) for name, tensor in request.tensors.items()}
        self._layer = layer = Layer(request.metadata, tensors, guards.device)
        self._last_tokens = -1
        guards.leaves_stale_values = False
        use_graphs = layer.option("graph", "0", "1") == "1"
        self._timed_runs = layer.number_option("time", 0)
        with guards.intercept():
            self.kernel = load(layer)
        guards.check()
        if layer.unread_options:
            raise Unsupported(f"this kernel has no {' or '.join(sorted(layer.unread_options))}")
        can_capture = self.kernel.capturable and layer.device.type == "cuda" and layer.op == "moe"
        if (use_graphs or self._timed_runs) and not can_capture:
            raise Unsupported("opt.graph and opt.time need a GPU and a kernel that can be captured")
        self._graphs = Graphs(self.kernel, guards) if use_graphs else None
        copies = {f"constants[{i}]": tensor for i, tensor in enumerate(self.kernel.constants) if tensor is not None}
        self._weights = Unchanged(layer.tensors | copies)

    def _execute(self, tensors: dict[str, Tensor]) -> tuple[Call, Any]:
        if self._graphs:
            capture = self._graphs.prepare(tensors)
            inputs, call, y = Unchanged(capture.inputs), capture.call, capture.y
            capture.graph.replay()
        else:
            tensors = {name: self._guards.copy(tensor, name) for name, tensor in tensors.items()}
            inputs, call = Unchanged(tensors), Call(**tensors)
            with self._guards.intercept():
                y = self.kernel.run(call)
        if self._layer.device.type == "cuda":
            torch.cuda.synchronize()  # the kernel may have used other streams
        self._guards.check()
        inputs.check()
        self._weights.check()
        return call, y

    def _outputs(self, y: Any, tokens: int) -> dict[str, Tensor]:
        """moecheck itself checks the named tensors of a stage."""
        layer = self._layer
        if isinstance(y, dict) and layer.op != "moe":
            return y
        shapes = [[tokens, layer.hidden]]
        if layer.op == "stage1":
            shapes = [[tokens * layer.top_k, layer.intermediate], [tokens, layer.top_k, layer.intermediate]]
        if not isinstance(y, Tensor) or y.dtype != layer.dtype or list(y.shape) not in shapes:
            got = f"{y.dtype} {list(y.shape)}" if isinstance(y, Tensor) else type(y).__name__
            raise TypeError(f"run returned {got}, not {layer.dtype} {shapes[0]}")
        return {"y": y.reshape(shapes[0])}

    def run(self, request: Message) -> Message:
        tensors = {name: tensor for name, tensor in request.tensors.items() if name in CALL_TENSORS}
        tokens = len(next(tensors[name] for name in ("topk_ids", "x", "logits") if name in tensors))
        self._guards.leaves_stale_values, self._last_tokens = tokens == self._last_tokens, tokens
        call, y = self._execute(tensors)
        outputs = {name: tensor.cpu() for name, tensor in self._outputs(y, tokens).items()}
        said = {"recipe": call.recipe, "dispatch": call.dispatch, "activations": call.activations}
        reply = Message({"op": "result"} | {key: value for key, value in said.items() if value}, outputs)
        if self._timed_runs:
            log_time(self.kernel, call, self._timed_runs)
        return reply


def _is_version_mismatch(error: Exception) -> bool:
    """Whether a module is missing, a library was built for another driver or GPU, or a bundled adapter's library failed
    to import or lacks a name or an argument."""
    if OTHER_BUILD.search(str(error)):
        return True
    frames = [frame for frame, _line in traceback.walk_tb(error.__traceback__)]
    bundled = [frame.f_globals.get("__name__", "").startswith(f"{__package__}.bundled.") for frame in frames]
    in_import = any(bundled) and any(frame.f_code.co_name == "<module>" for frame in frames)
    return (
        isinstance(error, ImportError) or in_import or (bundled[-1] and isinstance(error, TypeError | AttributeError))
    )


class Server:
    def __init__(self, load: Callable[[Layer], Kernel], device: torch.device, sanitize: bool = False) -> None:
        self._load, self._guards = load, Guards(device, sanitize)
        self._layer: _LoadedLayer | None = None

    def _handle(self, request: Message) -> Message:
        op = request.metadata.get("op")
        if op == "load":
            self._layer = None
            self._guards.release()
            self._layer = _LoadedLayer(self._load, request, self._guards)
            wants = {"wants": "logits"} if self._layer.kernel.wants_logits else {}
            return Message({"op": "ready", "recipe": self._layer.kernel.recipe} | wants)
        if op != "run":
            raise Unsupported(f"this adapter has no '{op}'")
        if self._layer is None:
            raise RuntimeError("no layer is loaded")
        return self._layer.run(request)

    def answer(self, request: Message) -> Message:
        try:
            with torch.no_grad():
                return self._handle(request)
        except Unsupported as reason:
            return Message({"op": "unsupported", "message": str(reason)})
        except Overrun as damage:
            return Message({"op": "error", "cause": "overrun", "message": str(damage)})
        except Exception as error:
            traceback.print_exc()
            text = f"{type(error).__name__}: {error}"
            if len(text) > 2 * MESSAGE_ENDS:
                text = f"{text[:MESSAGE_ENDS]} ... {text[-MESSAGE_ENDS:]}"
            if _is_version_mismatch(error):
                return Message({"op": "unsupported", "message": f"the adapter cannot drive this version: {text}"})
            return Message({"op": "error", "message": text})


def serve(
    name: str, load: Callable[[Layer], Kernel], features: Sequence[str] = (), options: Sequence[str] = ()
) -> None:
    """Speaks the protocol on stdin and stdout until the input ends.

    `features` are the settings that `load` takes beyond those that every adapter must know, such as "dtype=fp16".
    `options` are the values of its options, other than their defaults, that the gate is to try, such as "tile=64".
    """
    requests, replies = claim_standard_streams()
    choose_gpu()
    serve_streams(requests, replies, name, load, features, options)


def serve_streams(
    requests: BinaryIO,
    replies: BinaryIO,
    name: str,
    load: Callable[[Layer], Kernel],
    features: Sequence[str],
    options: Sequence[str],
) -> None:
    device = default_device()
    sanitize = os.environ.get("MOECHECK_SANITIZE") == "1"
    server, hello = (
        Server(load, device, sanitize),
        Message({"op": "hello", "name": name, "compiles": "1"} | describe(device)),
    )
    for key, words in {"features": features, "options": options, "sanitize": "1" * sanitize}.items():
        if words:
            hello.metadata[key] = words if isinstance(words, str) else " ".join(words)
    replies.write(b"\nMOECHECK/1\n")  # an import may have left a line unfinished
    write_message(replies, hello)
    while request := read_message(requests, device):
        write_message(replies, server.answer(request))
