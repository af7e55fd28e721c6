"""What an adapter is given and what it returns. The fields are those of the protocol (docs/reference.md)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


class Unsupported(Exception):
    """Raise it from `load` or `run` to decline a case. Any other exception fails the case."""


class Layer:
    """One rank's part of the layer, unpadded and unshuffled, on the device."""

    def __init__(self, metadata: dict[str, str], tensors: dict[str, Tensor]) -> None:
        self.metadata, self.tensors = metadata, tensors
        self.hidden, self.intermediate = int(metadata["hidden"]), int(metadata["intermediate"])
        self.experts, self.top_k = int(metadata["experts"]), int(metadata["top_k"])
        self.global_intermediate = int(metadata["global_intermediate"])
        self.global_experts, self.expert_offset = int(metadata["global_experts"]), int(metadata["expert_offset"])
        self.tp, self.ep, self.rank = int(metadata["tp"]), int(metadata["ep"]), int(metadata["rank"])
        self.weights, self.activations = metadata["weights"], metadata["activations"]
        self.glu, self.weight_at, self.shared = metadata["glu"], metadata["weight_at"], int(metadata["shared"])
        self.alpha, self.limit, self.beta = float(metadata["alpha"]), float(metadata["limit"]), float(metadata["beta"])
        self.gate_cap, self.up_cap = float(metadata.get("gate_cap", 0)), float(metadata.get("up_cap", 0))
        self.dtype = torch.float16 if metadata.get("dtype") == "fp16" else torch.bfloat16

        # w1 is [experts, 2, intermediate, hidden], gate first, and has 1 for 2 with no gate.
        # w2 is [experts, hidden, intermediate].
        self.w1, self.w2 = tensors["w1"], tensors["w2"]
        self.w1_scale, self.w2_scale = tensors.get("w1_scale"), tensors.get("w2_scale")
        self.b1, self.b2 = tensors.get("b1"), tensors.get("b2")
        self.x_scale, self.mid_scale = tensors.get("x_scale"), tensors.get("mid_scale")
        self.w1_zero, self.w2_zero = tensors.get("w1_zero"), tensors.get("w2_zero")
        self.w1_tensor_scale, self.w2_tensor_scale = tensors.get("w1_tensor_scale"), tensors.get("w2_tensor_scale")
        self.x_smooth, self.mid_smooth = tensors.get("x_smooth"), tensors.get("mid_smooth")
        self.bias, self.smooth = self.b1 is not None, self.x_smooth is not None
        self.device = self.w1.device
        self.unread_options = {key for key in metadata if key.startswith("opt.")}

    def require(self, **allowed: object) -> None:
        """Declines the case unless each named field has the given value, or one from a tuple of values."""
        for key, values in allowed.items():
            choices = values if isinstance(values, tuple) else (values,)
            if getattr(self, key) not in choices:
                raise Unsupported(f"{key} is {getattr(self, key)}; this kernel takes {' or '.join(map(str, choices))}")

    def option(self, key: str, default: str, *others: str) -> str:
        """The case's `opt.KEY`. With `others`, it must be the default or one of them.

        A case is declined if `load` leaves one of its options unread, so that a misspelt one is never ignored.
        """
        self.unread_options.discard(f"opt.{key}")
        value = self.metadata.get(f"opt.{key}", default)
        if others and value not in (default, *others):
            raise Unsupported(f"opt.{key} is '{value}'; this kernel takes {' or '.join((default, *others))}")
        return value

    def number_option(self, key: str, default: int) -> int:
        value = self.option(key, str(default))
        if not value.isdecimal():
            raise Unsupported(f"opt.{key} is '{value}'; this kernel takes a whole number")
        return int(value)

    def local_ids(self, topk_ids: Tensor) -> Tensor:
        """This rank's index for each global expert id, or -1 for an id that adds nothing here."""
        local = topk_ids - self.expert_offset
        return torch.where((local >= 0) & (local < self.experts), local, -1)


@dataclass
class Call:
    """One batch. `run` may fill in the last three fields, to say what it did on this call."""

    x: Tensor
    topk_ids: Tensor
    topk_weights: Tensor
    logits: Tensor | None = None
    recipe: str = ""
    dispatch: str = ""
    activations: str = ""


@dataclass
class Kernel:
    """A loaded layer. `run` returns [tokens, hidden] in the layer's dtype."""

    run: Callable[[Call], Tensor]
    recipe: str = ""
    wants_logits: bool = False
    # Padded or shuffled copies of the weights, which no call may change. The layer's own are always watched.
    constants: Sequence[Tensor | None] = ()
    # False if `run` waits for the device, so that `opt.graph` and `opt.time` cannot apply.
    capturable: bool = True
