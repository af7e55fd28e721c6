"""Finds the moecheck program, and reads what it writes."""

from __future__ import annotations

import csv
import io
import os
import shutil
import sys
from pathlib import Path
from typing import Any, NoReturn

BUNDLED = Path(__file__).parent / "native/bin/moecheck"
USAGE_STATUS = 2
WHOLE_COLUMNS = {"elements", "outside", "rank", "call", "token", "column"}
REAL_COLUMNS = {"rms_error", "max_error", "envelope", "gain", "noise", "total_error", "seconds"}

Row = dict[str, Any]
"""A line of results.csv, by column. Figures are numbers, or None where nothing was measured."""


def find() -> str:
    path = str(BUNDLED) if BUNDLED.exists() else shutil.which("moecheck")
    if path is None:
        raise FileNotFoundError("this package was built without the moecheck program, and there is none on PATH")
    return path


def main() -> NoReturn:
    """The `moecheck` command of a wheel. Adapters run in the wheel's own Python."""
    os.environ.setdefault("MOECHECK_PYTHON", sys.executable)
    os.execv(BUNDLED, [str(BUNDLED), *sys.argv[1:]])


def refusal(stderr: str) -> ValueError:
    return ValueError(stderr.strip().removeprefix("moecheck: "))


def _value(column: str, cell: str) -> Any:
    kind = int if column in WHOLE_COLUMNS else float if column in REAL_COLUMNS else None
    return cell if kind is None else kind(cell) if cell else None


def read_rows(text: str) -> list[Row]:
    lines = csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline=""))
    return [{column: _value(column, cell) for column, cell in line.items()} for line in lines]


def as_text(value: object) -> str:
    """A value as a case or a flag has it."""
    if isinstance(value, list | tuple):
        return ",".join(map(as_text, value))
    return str(int(value)) if isinstance(value, bool) else str(value)
