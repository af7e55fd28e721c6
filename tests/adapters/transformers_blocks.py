"""Small MoE blocks of every model type in transformers, with random weights, saved as that type is published."""

import importlib
import re
from dataclasses import dataclass
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from transformers.core_model_loading import revert_weight_conversion

BLOCK = r"\w*(?:Mo[eE]|Mo[eE]Block|Mo[eE]Layer|SparseMLP)"
# No two sizes are equal, so that a key that is read for another shows.
SMALL = {
    r"hidden_size|d_model": 192,
    r"moe_hidden_size": 160,
    r"moe_intermediate_size|expert_ffn_hidden_size": 64,
    r"intermediate_size|ffn_hidden_size|d_ff|(en|de)coder_ffn_dim": 32,
    r"(moe_)?shared?_(experts?_)?(intermediate_size|dim)": 128,
    r"(moe_)?num_experts|num_local_experts|n_routed_experts": 16,
    r"num_experts_per_tok(en)?|moe_top_?k|moe_k|top_k_experts": 3,
    r"n_group|num_expert_group": 4,
    r"topk_group": 2,
    r"num_(attention|key_value)_heads|n_heads|kv_n_heads": 4,
    r"zero_expert_num": 0,
    r"enable_moe_block|is_moe": True,
}
# What a type needs besides, to be built at all.
NEEDS = {
    "dbrx": {"attn_config": {"rope_theta": 1e4, "kv_n_heads": 4}},
    "deepseek_ocr2": {"mlp_layer_types": ["sparse"] * 32},
    "dots1": {"n_shared_experts": 1},
    "ernie4_5_vl_moe": {"hidden_size": 512},
    "hunyuan_v1_moe": {"head_dim": 48},
    "kolibri1_1": {"index_num_heads": 1},
    "lfm2_moe": {"layer_types": ["conv"] * 32},
    "qwen4_exp": {"layer_types": ["linear_attention"] * 40},
    "step3p7": {"swiglu_limits": [1.5] * 45, "swiglu_limits_shared": [1.5] * 45},
    "vitpose_backbone": {"part_features": 64},
    "zaya": {"num_experts_per_tok": 1},
}


def moe_folders():
    """The folders of transformers.models that define experts."""
    for folder in sorted(Path(transformers.models.__path__[0]).iterdir()):
        source = "".join(path.read_text() for path in folder.glob("modeling_*.py"))
        if re.search(r"^class \w*(Experts|CDMoE|NaiveMoe)\(", source, re.MULTILINE):
            yield folder.name


def shrunk(keys):
    small = {}
    for key, value in keys.items():
        size = next((size for pattern, size in SMALL.items() if re.fullmatch(pattern, key)), None)
        if key == "ffn_config":
            small[key] = shrunk(value)
        elif size is not None and not (value is None and "group" in key):
            small[key] = [size, size // 2] if isinstance(value, list) else size
    return small


def classes(folder, kind, base):
    module = importlib.import_module(f"transformers.models.{folder}.{kind}_{folder}")
    own = [item for item in vars(module).values() if getattr(item, "__module__", "") == module.__name__]
    return [item for item in own if isinstance(item, type) and issubclass(item, base)]


def small_config(folder):
    for kind in classes(folder, "configuration", transformers.PreTrainedConfig):
        keys = kind().to_dict()
        if kind.model_type and "vision" not in kind.model_type and re.search("experts|ffn_config", " ".join(keys)):
            return kind(**shrunk(keys) | NEEDS.get(folder, {}))
    raise LookupError(folder)


def meta_model(folder, config):
    kinds = [
        kind for kind in classes(folder, "modeling", transformers.PreTrainedModel) if "PreTrained" not in kind.__name__
    ]
    kinds = [kind for kind in kinds if kind.config_class is type(config)] or kinds
    kinds.sort(key=lambda kind: ("CausalLM" not in kind.__name__, "Text" not in kind.__name__))
    config._experts_implementation = "eager"
    with torch.device("meta"):
        return kinds[0](config)


@dataclass
class Block:
    """The last MoE block of a model, and the shared expert that some keep beside it."""

    module: torch.nn.Module
    beside: torch.nn.Module | None
    layer: int


def layer_of(name):
    return int(re.search(r"\d+", name)[0])


def randomised(module, name):
    state = module.to_empty(device="cpu").eval().state_dict(prefix=f"{name}.")
    for key, tensor in state.items():
        # JetMoE adds a bias to the whole block's output, and DeepSeek-V4 has a table of experts.
        is_weight = tensor.is_floating_point() and key != f"{name}.bias"
        tensor.copy_((torch.randn(tensor.shape) * 0.15).bfloat16() * is_weight)
    return {key: tensor.bfloat16() for key, tensor in state.items()}


def saved_block(folder, destination):
    config = small_config(folder)
    model = meta_model(folder, config)
    modules = {name: module for name, module in model.named_modules() if "self_attention" not in name}
    blocks = [
        name for name, item in modules.items() if hasattr(item, "experts") or re.fullmatch(BLOCK, type(item).__name__)
    ]
    name = min(blocks, key=lambda name: (-layer_of(name), len(name)))
    beside = name.rpartition(".")[0] + ".shared_mlp"
    torch.manual_seed(0)
    state = randomised(modules[name], name) | (randomised(modules[beside], beside) if beside in modules else {})
    # Hunyuan's renaming of an attention gate catches the shared expert's too, when it is undone.
    tensors = {
        key.replace("linear_gate", "gate_proj"): tensor.contiguous().clone()
        for key, tensor in revert_weight_conversion(model, state).items()
    }
    config.save_pretrained(destination)
    save_file(tensors, destination / "model.safetensors")
    return Block(modules[name], modules.get(beside), layer_of(name))
