"""How the CPU time of `report` and `compare` grows with the number of rows. Usage: bench_rows.py MOECHECK"""

import os
import subprocess
import sys
import tempfile

from synthetic_run import write_run

SIZES = (10_000, 100_000)
REPEATS = 7


def cpu_seconds(command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime


def main(moecheck):
    with tempfile.TemporaryDirectory() as folder:
        runs = [f"{folder}/{rows}" for rows in SIZES]
        for run, rows in zip(runs, SIZES, strict=True):
            write_run(run, rows)
            write_run(f"{run}-again", rows)
        for name, endings in (("report", [""]), ("compare", ["", "-again"])):
            commands = [[moecheck, name, *(run + end for end in endings), "--out", f"{run}-out"] for run in runs]
            rounds = [[cpu_seconds(command) for command in commands] for _ in range(REPEATS)]
            small, large = map(min, zip(*rounds, strict=True))
            print(f"{name}: {SIZES[0]:,} rows {small:.3f} s, {SIZES[1]:,} rows {large:.3f} s, {large / small:.1f}x")


if __name__ == "__main__":
    main(sys.argv[1])
