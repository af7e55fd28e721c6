"""What an adapter is given and what it returns. The fields are those of the protocol (docs/reference.md)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


class Unsupported(Exception):
    """Raise it from `load` or `run` to decline a case. Any other exception fails the case."""


@dataclass(frozen=True)
class Router:
    """The keys of op=route. The call has the selection bias, if there is one."""

    scoring: str
    renormalize: bool
    routed_scale: float
    expert_groups: int
    kept_groups: int


class Layer:
    """One rank's part of the layer, unpadded and unshuffled, on the device."""

    def __init__(
        self, metadata: dict[str, str], tensors: dict[str, Tensor], device: torch.device | None = None
    ) -> None:
        self.metadata, self.tensors = metadata, tensors
        self.op = metadata.get("operation", "moe")  # another only if FEATURES lists it, as in "op=stage1"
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
        # w2 is [experts, hidden, intermediate]. A stage has only the tensors that it uses.
        self.w1: Tensor = tensors.get("w1")
        self.w2: Tensor = tensors.get("w2")
        self.w1_scale, self.w2_scale = tensors.get("w1_scale"), tensors.get("w2_scale")
        self.b1, self.b2 = tensors.get("b1"), tensors.get("b2")
        self.x_scale, self.mid_scale = tensors.get("x_scale"), tensors.get("mid_scale")
        self.w1_zero, self.w2_zero = tensors.get("w1_zero"), tensors.get("w2_zero")
        self.w1_tensor_scale, self.w2_tensor_scale = tensors.get("w1_tensor_scale"), tensors.get("w2_tensor_scale")
        self.x_smooth, self.mid_smooth = tensors.get("x_smooth"), tensors.get("mid_smooth")
        self.bias, self.smooth = bool(tensors.keys() & {"b1", "b2"}), bool(tensors.keys() & {"x_smooth", "mid_smooth"})
        self.device = device or next(iter(tensors.values())).device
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

    def router(self) -> Router:
        keys = self.metadata
        groups = int(keys["expert_groups"]), int(keys["kept_groups"])
        return Router(keys["scoring"], keys["renormalize"] == "1", float(keys["routed_scale"]), *groups)

    def local_ids(self, topk_ids: Tensor) -> Tensor:
        """This rank's index for each global expert id, or -1 for an id that adds nothing here."""
        local = topk_ids - self.expert_offset
        return torch.where((local >= 0) & (local < self.experts), local, -1)


@dataclass
class Call:
    """One batch. `run` may fill in the three texts, to say what it did. A stage's call has only the tensors it uses."""

    x: Tensor = None
    topk_ids: Tensor = None
    topk_weights: Tensor = None
    logits: Tensor | None = None
    recipe: str = ""
    dispatch: str = ""
    activations: str = ""
    selection_bias: Tensor | None = None


@dataclass
class Kernel:
    """A loaded layer. `run` returns [tokens, hidden] in the layer's dtype; for a stage, see docs/stages.md."""

    run: Callable[[Call], Tensor | dict[str, Tensor]]
    recipe: str = ""
    wants_logits: bool = False
    # Padded or shuffled copies of the weights, which no call may change. The layer's own are always watched.
    constants: Sequence[Tensor | None] = ()
    # False if `run` waits for the device, so that `opt.graph` and `opt.time` cannot apply.
    capturable: bool = True
