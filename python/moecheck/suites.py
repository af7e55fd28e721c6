"""Runs `moecheck run` on an adapter that lives in this process."""

from __future__ import annotations

import contextlib
import os
import select
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import program
from .program import Row

Load = Callable[[Any], Any]
Cases = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

# The subject that moecheck starts. It hands its stdin and stdout to this process, and lives as long as they are in use.
RELAY = """import socket, sys
link = socket.socket(socket.AF_UNIX)
link.connect(sys.argv[1])
socket.send_fds(link, [b"."], [0, 1])
link.recv(1)"""
STOP_SECONDS = 5


@dataclass(frozen=True)
class Outcome:
    status: int
    rows: list[Row]
    output: str


def case_flags(cases: Cases) -> list[str]:
    """Each is a spec, the path of a case file, or a suite's name."""
    flags = []
    for one in [cases] if isinstance(cases, str | os.PathLike) else cases:
        is_file = not isinstance(one, str) or (one.endswith(".csv") and "=" not in one) or os.path.isfile(one)
        flags += ["--cases" if is_file else "--case" if "=" in str(one) else "--suite", os.fspath(one)]
    if not flags:
        raise ValueError("cases is empty")
    return flags


def option_flags(options: Mapping[str, object]) -> list[str]:
    flags = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        flags += [flag] if value is True else [] if value is None or value is False else [flag, program.as_text(value)]
    return flags


@contextlib.contextmanager
def _running(command: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Asked to stop, moecheck stops its subject too."""
    with open(log, "wb") as file:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _serve(listener: socket.socket, load: Load, name: str, features: Iterable[str]) -> None:
    from moecheck_adapters.server import serve_streams

    module = sys.modules.get(getattr(load, "__module__", ""))
    features = [*getattr(module, "FEATURES", ()), *features]
    # moecheck closes the pipes of a subject that has failed, and starts another.
    with listener.accept()[0] as link, contextlib.suppress(BrokenPipeError, EOFError):
        _, (requests_end, replies_end), _, _ = socket.recv_fds(link, 1, 2)
        with open(requests_end, "rb") as requests, open(replies_end, "wb") as replies:
            serve_streams(requests, replies, name, load, features, getattr(module, "GATE_OPTIONS", ()))


def run(load: Load, cases: Cases, name: str | None, features: Iterable[str], options: Mapping[str, object]) -> Outcome:
    if not callable(load):
        raise ValueError(f"load is a {type(load).__name__}, not a function from a Layer to a Kernel")
    if "jobs" in options:
        raise ValueError("jobs does not apply to a function in this process")
    name = name or getattr(load, "__name__", "load").removeprefix("load").strip("_") or load.__module__.split(".")[-1]
    with tempfile.TemporaryDirectory() as scratch, socket.socket(socket.AF_UNIX) as listener:
        address, log = f"{scratch}/socket", Path(scratch, "log")
        listener.bind(address)
        listener.listen()
        options = {**options, "out": options.get("out") or f"{scratch}/run"}
        subject = shlex.join([sys.executable, "-IS", "-c", RELAY, address])
        command = [program.find(), "run", "--subject", subject, *case_flags(cases), *option_flags(options)]
        with _running(command, log) as process:
            while process.poll() is None:
                if select.select([listener], [], [], 0.01)[0]:
                    _serve(listener, load, name, features)
        output = log.read_text(errors="replace")
        if process.returncode == program.USAGE_STATUS:
            raise program.refusal(output)
        results = Path(str(options["out"]), "results.csv")
        rows = program.read_rows(results.read_text(encoding="utf-8")) if results.exists() else []
    # The commands that replay a failure name the relay, which is gone.
    output = "\n".join(
        "  case: " + line.partition(" --case ")[2]
        if line.startswith("  moecheck run ") and " --case " in line
        else line
        for line in output.replace(shlex.quote(subject), "SUBJECT").splitlines()
    )
    return Outcome(process.returncode, rows, output)


def check(
    load: Load, cases: Cases, *, name: str | None = None, features: Iterable[str] = (), **flags: object
) -> list[Row]:
    """Judges an adapter's `load` on the cases, and returns the rows. It raises AssertionError unless the run passes.

    `features` adds to the FEATURES of the module that `load` is from. Other keyword arguments are flags of
    `moecheck run`, as in `weights="bf16"`, `op="stage1"`, `allow_unsupported=True` or `out="runs/pr"`.
    """
    __tracebackhide__ = True
    outcome = run(load, cases, name, features, flags)
    if outcome.status:
        raise AssertionError(outcome.output)
    return outcome.rows
