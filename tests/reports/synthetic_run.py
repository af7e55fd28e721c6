"""Writes a run of any size, for testing how reports scale. Its figures are made up."""

import csv
from pathlib import Path

COLUMNS = ["kernel", "arch", "spec", "case", "data", "model", "verdict", "cause", "rms_error", "envelope", "message"]
SPEC = (
    "hidden=2880,intermediate={intermediate},experts=32,top_k=4,tokens={tokens},weights=mxfp4,activations=bf16,"
    "glu=swiglu,alpha=1.702,limit=7,beta=1,bias=1,weight_at=output,shared=0,tp=1,ep=1,rank=0,reduce=none,"
    "routing=uniform,calls=none,repeats=2,nan_rows=0,data=normal,seed={seed}"
)


def write_run(folder, rows):
    """One row in 100 fails. Every spec is different, which is the costly case."""
    Path(folder).mkdir()
    with open(Path(folder, "results.csv"), "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for number in range(rows):
            kernel, arch, model = f"kernel-{number % 7}", f"gfx{number % 3}", f"model-{number % 11}"
            spec = SPEC.format(intermediate=32 * (1 + number % 11), tokens=2 ** (number % 13), seed=number)
            outcome = ["fail", "mismatch"] if number % 100 == 0 else ["pass", ""]
            error = 0.001 + 1e-8 * number
            writer.writerow([kernel, arch, spec, f"case-{number}", "normal", model, *outcome, error, 0.004, ""])
