"""moecheck.check, and the pytest plugin."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import moecheck
import plain
import pytest
from moecheck_adapters import Kernel
from tensor_checks import children

CASE = "hidden=64,intermediate=32,experts=4,top_k=2,weights=bf16,data=normal"


def loader(gain=1.0, error=None):
    def load(layer):
        layer.require(weights="bf16")

        def run(call):
            if error:
                raise error
            return plain.moe(call.x, layer.w1.flatten(1, 2), layer.w2, call.topk_ids, gain * call.topk_weights)

        return Kernel(run)

    return load


def test_check_passes_and_fails():
    assert [row["verdict"] for row in moecheck.check(loader(), [CASE, CASE + ",seed=1"])] == ["pass", "pass"]
    with pytest.raises(AssertionError, match=r"multiplied by 1\.01"):
        moecheck.check(loader(1.01), CASE)
    with pytest.raises(AssertionError, match=r"(?s)ZeroDivisionError.*2 failed"):
        moecheck.check(loader(error=ZeroDivisionError()), [CASE, CASE + ",seed=1"])
    with pytest.raises(AssertionError, match="NO VERDICT"):
        moecheck.check(loader(), CASE.replace("bf16", "mxfp4"))
    with pytest.raises(ValueError, match="smoek"):
        moecheck.check(loader(), "smoek")


def test_an_interrupt_leaves_no_child():
    before = os.listdir("/proc/self/fd")
    with pytest.raises(KeyboardInterrupt):
        moecheck.check(loader(error=KeyboardInterrupt()), CASE)
    assert not children(os.getpid()) and os.listdir("/proc/self/fd") == before


def test_the_plugin_writes_a_folder_for_compare_and_report(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        textwrap.dedent(f"""
        import os, pytest, suite_checks

        @pytest.mark.moecheck("{CASE},tokens=24|40", "{CASE.replace("bf16", "mxfp4")}")
        def test_mine(moecheck_case):
            moecheck_case.check(suite_checks.loader(float(os.environ["GAIN"])), allow_unsupported=True)
        """)
    )

    def run(*command, **variables):
        variables["PYTHONPATH"] = f"{Path(__file__).parent}:{os.environ['PYTHONPATH']}"
        return subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True)

    def session(out, gain):
        return run(sys.executable, "-m", "pytest", "-p", "moecheck.plugin", "--moecheck-out", out, GAIN=gain)

    assert "2 passed, 1 skipped" in session("main", "1").stdout
    assert "2 failed, 1 skipped" in session("change", "1.01").stdout
    assert "holds a run already" in session("main", "1").stderr
    assert run("moecheck", "compare", "change", "main").returncode == 0
    compared = run("moecheck", "compare", "main", "change")
    assert compared.returncode == 1 and "2 new failures" in compared.stdout
    assert run("moecheck", "report", "main", "--out", "report").returncode == 0
