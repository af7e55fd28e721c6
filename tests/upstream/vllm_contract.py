"""Holds `moecheck plan` to vLLM's own choice of backend and its own padding, with no GPU.

python vllm_contract.py RULES ARCH, with that vLLM on the path. Its layer is made on the meta device, by the adapter.
"""

import csv
import importlib
import inspect
import itertools
import logging
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import stand_ins
import torch
from moecheck_adapters import Layer, Unsupported

FORMATS = (
    "",  # the model's own
    ",weights=mxfp4,activations=bf16|fp8_static|mxfp4",
    ",weights=bf16|int4_g32,activations=bf16",
    ",weights=int4_g128,activations=bf16",
    ",weights=fp8_block,activations=fp8_block",
    ",weights=fp8_channel,activations=fp8_token",
    ",weights=fp8_tensor,activations=fp8_static|fp8_tensor",
    ",weights=mxfp8,activations=mxfp8",
)
# Our name for each of vLLM's classes.
BACKENDS = {
    "aiter-w4a16": "AiterW4A16",
    "aiter-w4a8": "AiterW4A8",
    "aiter-w8a8": "AiterTritonMxfp8",
    "aiter-mxfp8": "AiterMxfp8",
    "aiter": "Aiter",
    "triton": ".*OAITriton",
    "wna16": ".*WNA16",
    "vllm-mxfp8": "Mxfp8Native",
    "vllm-triton": "TritonExperts",
    "emulation": ".*Emulation",
}


def pretend_rocm(arch):
    os.environ |= {"VLLM_ROCM_USE_AITER": "1"} if arch in ("gfx942", "gfx950", "gfx1250") else {}
    logging.disable()
    stand_ins.replace("aiter", "amdsmi", "quark", "triton_kernels")
    stand_ins.supply_what_is_missing("vllm", but_not="vllm.platforms")  # which would find a TPU
    amdsmi = importlib.import_module("amdsmi")
    amdsmi.amdsmi_get_processor_handles = lambda: [0]
    amdsmi.amdsmi_get_gpu_asic_info = lambda _: {"target_graphics_version": arch, "device_id": "", "market_name": ""}
    # vLLM looks at aiter's arguments and files, to tell whether it is new enough.
    importlib.import_module("aiter.fused_moe").fused_moe = lambda gate_mode: None
    moe = "vllm.model_executor.layers.fused_moe"
    importlib.import_module(f"{moe}.experts.aiter_mxfp8_moe").is_aiter_mxfp8_moe_available = lambda: True
    # This is for a log line, and reads a tensor.
    importlib.import_module(f"{moe}.expert_map_manager").ExpertMapManager.get_compressed_map_string = lambda _: ""
    torch.all = lambda *_: True  # and this for an assertion


def plans(rules, arch):
    models = [
        line.split()[0] for line in subprocess.check_output(["moecheck", "list", "models"], text=True).splitlines()
    ]
    # Most models' sizes are too round to show a padding.
    models += [f"{model},hidden=2880,intermediate=2880" for model in ("Qwen3-30B", "DeepSeek-V4-Flash", "MiniMax-M3")]
    with tempfile.TemporaryDirectory() as folder:
        for model, formats in itertools.product(models, FORMATS):
            # 2880 is no multiple of 128, and nobody serves gpt-oss's interleaved rows in FP8.
            if ("2880" in model and "g128" in formats) or (
                "gpt-oss" in model and re.search("g128|s=fp8_(bl|ch|te)", formats)
            ):
                continue
            cases = [f"--case=model={model},{split}{formats}" for split in ("tp=1|2|3|4|5|6|7|8", "ep=2|8")]
            command = ["moecheck", "plan", "--rules", rules, "--arch", arch, "--out", folder, *cases]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            assert done.returncode != 2, done.stderr
            with (Path(folder) / "plan.csv").open(encoding="utf-8-sig") as file:
                yield from csv.DictReader(file)


def layer_of(spec):
    keys = dict(item.split("=") for item in spec.split(","))
    keys |= {"global_intermediate": keys["intermediate"], "global_experts": keys["experts"], "expert_offset": "0"}
    names = ("w1", "w2", "b1") if keys["bias"] == "1" else ("w1", "w2")
    return Layer(keys | {"rank": "0"}, dict.fromkeys(names, torch.empty(0, device="meta")))


def pads_passed(experts):
    """What vLLM's call of aiter's fused_moe says of the padding."""
    from vllm.model_executor.layers.fused_moe.experts import rocm_aiter_moe

    passed, call = {}, rocm_aiter_moe.rocm_aiter_fused_experts
    rocm_aiter_moe.rocm_aiter_ops.fused_moe = lambda *_, **keywords: passed.update(keywords)
    quantisation = experts.quant_method.get_fused_moe_quant_config(experts)
    offered = {"activation": experts.activation, "quant_config": quantisation, "moe_config": experts.moe_config}
    offered |= {"quant_type": mock.Mock(), "bias1": quantisation.w1_bias}
    x = torch.empty(1, experts.moe_config.hidden_dim)
    call(x, None, None, x, x, **{key: offered[key] for key in offered.keys() & inspect.signature(call).parameters})
    return passed["hidden_pad"], passed["intermediate_pad"]


def vllms_plan(layer):
    from moecheck_adapters.bundled._vllm_layer import configure, make_layer
    from vllm.config import set_current_vllm_config

    try:
        config = configure(layer)
        with set_current_vllm_config(config):
            experts = make_layer(layer, config).routed_experts
    except Unsupported:
        return "refused"
    kind = (getattr(experts.quant_method, "experts_cls", None) or type(experts.quant_method)).__name__
    backend = next((name for name, pattern in BACKENDS.items() if re.match(pattern, kind)), kind)
    if backend == "aiter" and layer.weights == "mxfp4":
        backend = "ck-w4a4" if layer.activations == "mxfp4" else "ck-w4a16"
    sizes = experts.moe_config.hidden_dim, experts.moe_config.intermediate_size_per_partition
    return backend, *sizes, *(pads_passed(experts) if backend.startswith("ck") else ())


def our_plan(row):
    if row["verdict"] == "unsupported" or row["cause"] in ("error", "reshape"):
        return "refused"
    pads = ("hidden_pad", "intermediate_pad") if row["backend"].startswith("ck") else ()
    return row["backend"], *(int(row[column]) for column in ("padded_hidden", "padded_intermediate", *pads))


def main(rules, arch):
    pretend_rocm(arch)
    rows = list(plans(rules, arch))
    # The released rules give plain SiLU the backend that gpt-oss gets, which 0.26 does only on gfx950.
    plain_silu = re.compile("weights=mxfp4,activations=bf16,.*limit=inf,beta=0")
    rows = [row for row in rows if rules != "vllm" or arch == "gfx950" or not plain_silu.search(row["spec"])]
    differences = 0
    for row in rows:
        ours, theirs = our_plan(row), vllms_plan(layer_of(row["spec"]))
        if ours != theirs:
            differences += 1
            print(f"{arch} {row['case']} {row['hidden']}: plan says {ours}, and vLLM {theirs}")
    print(f"{arch}: {len(rows) - differences} of {len(rows)} plans agree")
    return 1 if differences or not rows else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
