"""aiter's real Python and tuning tables, with no GPU: its compiled operations do nothing, and every output is empty."""

import functools
import importlib
import sys

import stand_ins
import torch
from moecheck_adapters import environment
from moecheck_adapters.bundled._aiter_python import import_fused_moe

COMPILED = ("aiter.ops.flydsl.kernels", "aiter.ops.flydsl.grouped_moe_gfx1250", "flydsl")


def import_aiter(arch, units):
    environment.device_arch = lambda _device: arch
    stand_ins.replace(*COMPILED)
    module = import_fused_moe(arch, units)
    module.is_flydsl_available = sys.modules["aiter.ops.flydsl.utils"].is_flydsl_available = lambda: True
    importlib.import_module("aiter.ops.flydsl.grouped_moe_gfx1250").grouped_gemm_gfx1250_a8w4 = None
    module.moe_sorting = lambda *_, **how: (
        [torch.empty(0)] * (7 if how.get("output_aux") else 5 + how["return_local_topk_ids"])
    )
    module._opus_a8w4.check_route_bucket_metadata = lambda *_: None
    for name in ("fused_moe_1stage", "fused_moe_2stages"):
        setattr(module, name, functools.wraps(getattr(module, name))(lambda x, *_, **__: x))
    return module
