"""pytest's plugin: a test with the fixture `moecheck_case` runs once for each case that its `moecheck` marker names."""

from __future__ import annotations

import hashlib
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import pytest

from . import program, suites
from .program import Row


@dataclass(frozen=True)
class Case:
    spec: str
    name: str
    out: Path | None

    def check(
        self, load: suites.Load, *, name: str | None = None, features: Iterable[str] = (), **flags: object
    ) -> list[Row]:
        """As `moecheck.check`. With `allow_unsupported=True`, a case that the kernel declines is skipped."""
        __tracebackhide__ = True
        outcome = suites.run(load, self.spec, name or self.name, features, {"out": self.out} | flags)
        declined = outcome.rows and all(row["verdict"] == "unsupported" for row in outcome.rows)
        if declined and flags.get("allow_unsupported"):
            if self.out:  # a run in which nothing was judged would cost the others their verdict
                shutil.rmtree(self.out)
            pytest.skip(outcome.rows[0]["message"])
        if outcome.status:
            raise AssertionError(outcome.output)
        return outcome.rows


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--moecheck-out", metavar="DIR", help="keep the results there, for moecheck compare and report")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "moecheck(*cases, **flags): the suites, files or specs that moecheck_case takes")
    out = config.getoption("moecheck_out")
    if out and not hasattr(config, "workerinput") and any(Path(out).rglob("results.csv")):
        raise pytest.UsageError(f"--moecheck-out: {out} holds a run already")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "moecheck_case" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("moecheck")
    cases, flags = (marker.args, marker.kwargs) if marker else (("smoke",), {})
    command = [program.find(), "list", "cases", *suites.case_flags(cases), *suites.option_flags(flags)]
    listed = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if listed.returncode:
        raise program.refusal(listed.stderr)
    # Some cases are for one of the built-in kernels.
    specs = [spec for spec in listed.stdout.splitlines() if ",kernel=" not in spec]
    names = [unquote(spec.partition(",")[0].removeprefix("name=")) for spec in specs]
    metafunc.parametrize("moecheck_case", specs, ids=names, indirect=True)


@pytest.fixture
def moecheck_case(request: pytest.FixtureRequest) -> Case:
    """Each test writes a run of its own, so tests may run side by side."""
    out = request.config.getoption("moecheck_out")
    folder = hashlib.sha256(request.node.nodeid.encode()).hexdigest()[:16]
    root = request.config.invocation_params.dir
    return Case(request.param, request.node.originalname.removeprefix("test_"), root / out / folder if out else None)
