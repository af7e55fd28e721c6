"""Right layers that declare no recipe: transformers' experts, unchanged, in the type that `opt.type` names."""

import math

import torch
from moecheck_adapters import Kernel
from moecheck_adapters.bundled._formats import dequantize_weights
from transformers import GptOssConfig, MixtralConfig
from transformers.models.gpt_oss.modeling_gpt_oss import GptOssExperts
from transformers.models.mixtral.modeling_mixtral import MixtralExperts


def dense(layer, codes, scales):
    scales = None if scales is None else scales.flatten(0, -2)
    return dequantize_weights(layer.weights, codes.flatten(0, -2), scales).unflatten(0, codes.shape[:-1])


def load(layer):
    sizes = {"hidden_size": layer.hidden, "intermediate_size": layer.intermediate, "num_local_experts": layer.experts}
    w1, w2 = dense(layer, layer.w1, layer.w1_scale), dense(layer, layer.w2, layer.w2_scale)
    if layer.bias:
        layer.require(alpha=1.702, limit=7, beta=1)
        experts = GptOssExperts(GptOssConfig(**sizes, experts_implementation="eager"))
        state = {"gate_up_proj": w1.permute(0, 3, 2, 1).flatten(2), "gate_up_proj_bias": layer.b1.mT.flatten(1)}
        state |= {"down_proj": w2.mT, "down_proj_bias": layer.b2}
    else:
        layer.require(alpha=1, limit=math.inf, beta=0)
        experts = MixtralExperts(MixtralConfig(**sizes, experts_implementation="eager"))
        state = {"gate_up_proj": w1.flatten(1, 2), "down_proj": w2}
    dtype = getattr(torch, layer.option("type", "bfloat16", "float16", "float32", "float64"))
    experts.to(dtype).requires_grad_(False).load_state_dict(state)

    def run(call):
        return experts(call.x.to(dtype), call.topk_ids.long(), call.topk_weights.to(dtype)).to(layer.dtype)

    return Kernel(run)
