"""The torch adapter's stages, each with one mistake. opt.fault says which."""

from dataclasses import replace

import torch
from moecheck_adapters.bundled.torch import FEATURES
from moecheck_adapters.bundled.torch import load as load_right

__all__ = ["FEATURES", "load"]


def gain(layer, call, run):
    result = run(call)
    if not isinstance(result, dict):
        return (result.float() * 1.01).to(result.dtype)
    name = next(name for name in ("scales", "weights", "sorted_weights") if name in result)
    return result | {name: result[name] * 1.01}


def padded_columns(layer, call, run):
    """As aiter before f88f5bab40: columns that pad the logits to 128 outrank -inf."""
    result = run(call)
    result["ids"][torch.isneginf(call.logits).all(dim=1)] = 127
    return result


def unchecked_mask(layer, call, run):
    """As aiter#4827: the sort of a large batch takes id -1 for expert 0."""
    return run(replace(call, topk_ids=call.topk_ids.clamp(min=0)) if len(call.topk_ids) > 1024 else call)


def load(layer):
    fault = {fault.__name__: fault for fault in (gain, padded_columns, unchecked_mask)}[layer.option("fault", "gain")]
    kernel = load_right(layer)
    return replace(kernel, run=lambda call: fault(layer, call, kernel.run))
