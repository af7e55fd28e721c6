import contextlib
import ctypes
import functools
import io
import json
import subprocess
import sys
import tempfile
import types
import unittest
from pathlib import Path
from unittest import mock

import torch
from moecheck_adapters import Call, Kernel, Layer, Unsupported, environment
from moecheck_adapters.bundled import _common
from moecheck_adapters.bundled._aiter_dispatch import DispatchWatcher
from moecheck_adapters.server import Server
from moecheck_adapters.wire import Message, read_message, write_message

SIZES = {"hidden": 32, "intermediate": 8, "global_intermediate": 8, "experts": 2, "global_experts": 4, "top_k": 2}
RANKS = {"tp": 1, "ep": 2, "rank": 1, "expert_offset": 2, "shared": 0}
FORMULA = {"weights": "bf16", "activations": "bf16", "glu": "swiglu", "weight_at": "output"}


def load_request(**options):
    metadata = SIZES | RANKS | FORMULA | {"op": "load", "alpha": 1, "limit": "inf", "beta": 0}
    metadata |= {f"opt.{key}": value for key, value in options.items()}
    weights = {"w1": torch.randn(2, 2, 8, 32).bfloat16(), "w2": torch.randn(2, 32, 8).bfloat16()}
    return Message({key: str(value) for key, value in metadata.items()}, weights)


def run_request():
    ids = torch.tensor([[0, 2], [3, -1], [4, 1]], dtype=torch.int32)
    tensors = {"x": torch.randn(3, 32).bfloat16(), "topk_ids": ids, "topk_weights": torch.ones(3, 2)}
    return Message({"op": "run"}, tensors | {"from_the_future": torch.ones(1)})


def answers(load, *requests):
    server = Server(load, torch.device("cpu"))
    with contextlib.redirect_stderr(io.StringIO()):
        return [server.answer(request) for request in requests]


def result_of(run):
    return answers(lambda layer: Kernel(run), load_request(), run_request())[1]


def write_byte(tensor, offset):
    ctypes.memset(tensor.data_ptr() + offset, 0, 1)


class Guards(unittest.TestCase):
    def assert_overrun(self, reply, text):
        self.assertEqual((reply.metadata["op"], reply.metadata["cause"]), ("error", "overrun"))
        self.assertIn(text, reply.metadata["message"])

    def test_unwritten_buffers_are_nan(self):
        for allocate in (
            lambda x: torch.empty(3, 32, dtype=torch.bfloat16),
            lambda x: torch.empty_like(x),
            lambda x: x.new_empty((3, 32)),
            lambda x: torch.empty_strided((3, 32), (1, 3), dtype=torch.bfloat16),
        ):
            self.assertTrue(result_of(lambda call, make=allocate: make(call.x)).tensors["y"].isnan().all())

    def test_a_repeated_call_finds_large_values_in_them(self):
        replies = answers(lambda _: Kernel(lambda call: torch.empty_like(call.x)), load_request(), *[run_request()] * 2)
        self.assertTrue((replies[2].tensors["y"] > 1e30).all())

    def test_guarded_buffers_are_like_plain_ones(self):
        def run(call):
            like = torch.full_like(call.x.T, 3)
            self.assertEqual((like.stride(), like.storage_offset(), like.data_ptr() % 64), ((1, 32), 0, 0))
            self.assertEqual(torch.empty(0).resize_(4).shape, (4,))
            with torch.device("meta"):
                self.assertTrue(torch.zeros(2).is_meta)
            return like.T + torch.zeros((), dtype=torch.bfloat16)

        self.assertTrue((result_of(run).tensors["y"] == 3).all())

    def test_a_write_outside_a_freed_buffer_is_found(self):
        for allocate in (lambda: torch.empty(5), lambda: torch.zeros(5), lambda: torch.ones(1).new_full((5,), 2)):
            for offset, place in ((20, "after"), (-1, "before")):

                def run(call, allocate=allocate, offset=offset):
                    write_byte(allocate(), offset)
                    return call.x

                self.assert_overrun(result_of(run), f"1 bytes {place} the buffer made at module_checks.py")

    def test_buffers_inside_custom_ops_are_guarded(self):
        @torch.library.custom_op("moecheck::unwritten", mutates_args=())
        def unwritten(x: torch.Tensor) -> torch.Tensor:
            return torch.empty_like(x)

        self.assertTrue(result_of(lambda call: unwritten(call.x)).tensors["y"].isnan().all())

    def test_a_workspace_stays_guarded_and_one_overrun_fails_one_call(self):
        def load(layer):
            workspace, offsets = torch.empty(4), iter([0, 16, 0])
            return Kernel(lambda call: write_byte(workspace, next(offsets)) or call.x)

        _, first, second, third = answers(load, load_request(), *3 * [run_request()])
        self.assertEqual([first.metadata["op"], third.metadata["op"]], ["result", "result"])
        self.assert_overrun(second, "(float32 [4])")

    def test_changed_inputs_are_found(self):
        self.assert_overrun(result_of(lambda call: call.x.mul_(2)), "changed its input x")
        self.assert_overrun(result_of(lambda call: write_byte(call.x, 192) or call.x), "after x")

        def clobber(choose):
            def load(layer):
                copy = torch.arange(10_000.0)
                return Kernel(lambda call: choose(layer, copy).neg_() is None or call.x, constants=[None, copy])

            return answers(load, load_request(), run_request())[1]

        self.assert_overrun(clobber(lambda layer, copy: layer.w2[1, 5]), "changed its input w2")
        self.assert_overrun(clobber(lambda layer, copy: copy[100:104]), "changed its input constants[1]")

    def test_buffers_are_freed_and_torch_is_restored(self):
        original = torch.empty
        server = Server(lambda layer: Kernel(lambda call: torch.empty_like(call.x)), torch.device("cpu"))
        server.answer(load_request())
        counts = [server.answer(run_request()) and len(server._guards._buffers) for _ in range(5)]
        self.assertEqual(len(set(counts)), 1)
        self.assertIs(torch.empty, original)


class Replies(unittest.TestCase):
    def test_a_call_describes_itself(self):
        def load(layer):
            def run(call):
                call.dispatch = str(layer.local_ids(call.topk_ids).tolist())
                return call.x

            return Kernel(run, "glu=f32", wants_logits=True)

        ready, result = answers(load, load_request(), run_request())
        self.assertEqual(ready.metadata, {"op": "ready", "recipe": "glu=f32", "wants": "logits"})
        self.assertEqual(result.metadata, {"op": "result", "dispatch": "[[-1, 0], [1, -1], [-1, -1]]"})

    def test_exceptions_and_wrong_outputs_are_errors(self):
        for run, text in (
            (lambda call: call.x.view(7, 2), "RuntimeError: shape '[7, 2]' is invalid for input of size 96"),
            (lambda call: call.x.float(), "run returned torch.float32 [3, 32], not torch.bfloat16 [3, 32]"),
            (lambda call: None, "run returned NoneType"),
        ):
            reply = result_of(run).metadata
            self.assertEqual(reply["op"], "error")
            self.assertIn(text, reply["message"])

    def test_what_is_declined(self):
        for load, options, text in (
            (
                lambda layer: layer.require(weights=("mxfp4", "mxfp8")),
                {},
                "weights is bf16; this kernel takes mxfp4 or",
            ),
            (lambda layer: layer.option("tile", "16", "32"), {"tile": 8}, "opt.tile is '8'"),
            (lambda layer: Kernel(None), {"tiel": 8}, "no opt.tiel"),
            (lambda layer: Kernel(None), {"graph": 1}, "need a GPU"),
            (lambda layer: Kernel(None), {"time": "-1"}, "opt.time is '-1'"),
            (lambda layer: __import__("absent_library"), {}, "No module named 'absent_library'"),
        ):
            declined, run = answers(load, load_request(**options), run_request())
            self.assertEqual(declined.metadata["op"], "unsupported")
            self.assertIn(text, declined.metadata["message"])
            self.assertEqual(run.metadata["op"], "error")
        self.assertEqual(answers(None, Message({"op": "reduce"}))[0].metadata["op"], "unsupported")


class Wire(unittest.TestCase):
    def test_round_trip(self):
        tensors = {"odd": torch.arange(3, dtype=torch.uint8), "none": torch.ones(0, 2), "y": torch.randn(3, 2).T}
        tensors["pieces"] = torch.randn(600_001)
        stream = io.BytesIO()
        write_message(stream, Message({"text": "é\0\udc80"}, tensors))
        stream.seek(0)
        message = read_message(stream)
        self.assertEqual(message.metadata, {"text": "é\ufffd?"})
        torch.testing.assert_close(message.tensors, tensors, rtol=0, atol=0)
        self.assertIsNone(read_message(stream))
        with self.assertRaises(EOFError):
            read_message(io.BytesIO(stream.getvalue()[:-1]))

    def test_unknown_types_are_skipped(self):
        entries = {"b": {"dtype": "U8", "shape": [1], "data_offsets": [2, 3]}}
        header = json.dumps(entries | {"a": {"dtype": "F3", "shape": [1], "data_offsets": [0, 1]}}).encode()
        message = read_message(io.BytesIO(len(header).to_bytes(8, "little") + header + b"xyz"))
        self.assertEqual({name: tensor.tolist() for name, tensor in message.tensors.items()}, {"b": [ord("z")]})


class Hello(unittest.TestCase):
    def test_secrets_are_left_out(self):
        kept = {"VLLM_ROCM_USE_AITER": "1", "VLLM_MAX_TOKENS_PER_EXPERT": "16384", "AITER_CONFIG_FMOE": "/a/b.csv"}
        kept |= {"HSA_OVERRIDE_GFX_VERSION": "9.4.2", "HIP_VISIBLE_DEVICES": ""}
        left = {"HOME": "/", "VLLM_API_KEY": "1", "AITER_TOKEN": "abc", "HIP_DB_PASSWORD": "1", "VLLM_S3_SECRET": "a"}
        left |= {"VLLM_PROXY": "https://name:word@example.invalid", "VLLM_HUB": "hf_" + "a" * 30}
        self.assertEqual(environment.steering_variables(kept | left), kept)

    def test_a_library_in_a_checkout_reports_its_commit(self):
        with tempfile.TemporaryDirectory() as folder:

            def git(*arguments):
                identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
                return subprocess.check_output(["git", "-C", folder, *identity, *arguments], text=True).strip()

            def hello():
                with mock.patch.dict(sys.modules, aiter=types.SimpleNamespace(__path__=[folder], __version__="1.2")):
                    return environment.describe(torch.device("cpu"))

            git("init", "-q")
            git("commit", "-qm", "Start", "--allow-empty")
            Path(folder, "__init__.py").touch()
            self.assertNotIn("env.aiter_commit", hello())
            git("add", ".")
            git("commit", "-qm", "Add")
            self.assertEqual((hello()["env.aiter"], hello()["env.aiter_commit"]), ("1.2", git("rev-parse", "HEAD")))


class SharedParts(unittest.TestCase):
    def layer(self, **changes):
        request = load_request()
        return Layer(request.metadata | changes, request.tensors)

    def test_vllm_is_told_fewer_channels_than_a_rank_has(self):
        layer = self.layer(hidden="2880", global_intermediate="2880", tp="4", intermediate="736")
        self.assertEqual(_common.padded_sizes(layer), (3072, 768, 736))
        self.assertEqual(_common.padded_sizes(layer, as_vllm=True), (3072, 768, 720))

    def test_routes_of_other_ranks_weigh_nothing(self):
        ids, weights = run_request().tensors["topk_ids"], torch.arange(1.0, 7).view(3, 2)
        counts, gather, scatter, sorted_weights = _common.sort_routes(self.layer(), ids, weights)
        self.assertEqual((counts.tolist(), gather.tolist()), ([5, 1], [0, 1, 3, 4, 5, 2]))
        self.assertEqual(sorted_weights[scatter].tolist(), [0, 2, 3, 0, 0, 0])

    def test_aiters_choice_is_reported_for_each_call(self):
        def get_2stage_cfgs(q_dtype_a, q_type, activation=None):
            first = functools.partial(min, kernelName="flydsl_moe1_afp8_wfp4_bf16_t32x128x256_kb4")
            return types.SimpleNamespace(stage1=first, stage2=max, block_m=32, ksplit=0)

        module, call = types.ModuleType("fused_moe"), Call(None, None, None)
        module.get_2stage_cfgs, module.cfg_2stages = get_2stage_cfgs, None
        module.dtypes = types.SimpleNamespace(fp8=torch.float8_e4m3fn)
        watcher, mx = DispatchWatcher(module), types.SimpleNamespace(name="per_1x32")
        watcher.watch(self.layer(activations="auto"), call)
        module.get_2stage_cfgs(torch.float8_e4m3fn, q_type=mx, activation=0)
        self.assertIn("split_k=4", call.recipe)
        self.assertRegex(call.dispatch, "^flydsl_.*_kb4 max block_m=32 ksplit=0 activations=mxfp8$")
        watcher.watch(self.layer(activations="mxfp8"), call)
        with self.assertRaisesRegex(Unsupported, "use activations=auto"):
            module.get_2stage_cfgs(torch.bfloat16, mx, 0)

    def test_a_version_that_a_bundled_adapter_cannot_drive_is_declined(self):
        def older_api(_layer):
            return _common.pad_to(object(), 1)

        def own_mistake(_layer):
            return object().new_zeros

        def newer_toolkit(_layer):
            raise RuntimeError("CUDA error: the provided PTX was compiled with an unsupported toolchain.")

        for load in (older_api, newer_toolkit):
            self.assertIn("cannot drive this version", answers(load, load_request())[0].metadata["message"])
        self.assertEqual(answers(own_mistake, load_request())[0].metadata["op"], "error")


if __name__ == "__main__":
    unittest.main()
