"""For random kernels, cases, shards and known failures: every way of asking gives one status, and a worse kernel never
gets a better one.

Usage: status_property.py MOCK_COMMAND [ROUNDS]
"""

import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

SEVERITY = [0, 3, 1]
HEADLINES = {0: "No regression", 1: "Regressed", 3: "No verdict"}
CAUSES = {"wrong-value": "mismatch", "louder": "mismatch", "zero": "mismatch", "crash": "crash", "reshape": "reshape"}
BEHAVIOURS = ["right"] * 9 + ["decline", "vague", "fallback", *CAUSES]
# A known failure may turn a lost row into an accepted one, so declining is not ranked below failing.
WORSE = {
    "right": ["decline", "vague", *CAUSES],
    "fallback": list(CAUSES),
    "wrong-value": ["zero", "crash"],
    "louder": ["zero", "crash"],
    "zero": ["crash"],
}


def moecheck(*words, kernel=None):
    variables = {f"MOCK_{case}": behaviour for case, behaviour in (kernel or {}).items()}
    done = subprocess.run(["moecheck", *words], env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode in SEVERITY, done
    return done.returncode


def assert_files_say(folder, status):
    totals = ElementTree.parse(folder / "junit.xml").getroot().attrib
    assert (1 if int(totals["failures"]) else 3 if int(totals["errors"]) else 0) == status, folder
    assert (folder / "compare.md").read_text().startswith(f"## moecheck. {HEADLINES[status]}:"), folder


def draw_cases(dice, names):
    words = []
    for name in names:
        extra = dice.choice([""] * 5 + [",expect_dispatch=size=", ",expect=mismatch"])
        words += ["--case", f"hidden=64,intermediate=32,experts=3,top_k=2,tokens=4,data=normal,opt.mock={name}{extra}"]
    return words


def draw_known_failures(dice, names, path):
    lines = [f"mock,*,{dice.choice(['', 'mismatch', 'crash'])},soon,{name}" for name in names if dice.random() < 0.3]
    path.write_text("\n".join(["kernel,case,cause,reason,opt.mock", *lines]))
    return ["--known-failures", str(path)]


def can_worsen(case, old, new, cases):
    """Not where the failure is what the case expects, nor where the row is on its way back to the baseline's."""
    expects = any(word.endswith(f"opt.mock={case},expect=mismatch") for word in cases)
    return new[case] in WORSE and not expects and (old[case] == new[case] or old[case] == "right")


def check_round(seed, mock):
    dice = random.Random(seed)
    folder = Path(str(seed))
    folder.mkdir()
    names = "abcd"[: dice.randint(2, 4)]
    cases = draw_cases(dice, names)
    run = ["run", "--subject", mock, *dice.choice([[], ["--allow-unsupported"]])]
    old = {name: dice.choice(BEHAVIOURS) for name in names}
    new = {name: dice.choice(BEHAVIOURS) if dice.random() < 0.15 else old[name] for name in names}
    base, known = str(folder / "base"), draw_known_failures(dice, names, folder / "known.csv")
    moecheck(*run, *cases[dice.choice([0, 0, 0, 2]) :], "--out", base, kernel=old)

    def gate(name, kernel, *words):
        return moecheck(*run, *cases, "--baseline", base, *known, "--out", folder / name, *words, kernel=kernel)

    status = gate("whole", new)
    assert_files_say(folder / "whole", status)
    shards = dice.randint(1, 3)
    for shard in range(1, shards + 1):
        assert_files_say(folder / f"shards/{shard}", gate(f"shards/{shard}", new, "--shard", f"{shard}/{shards}"))
    for name in "whole", "shards":
        assert moecheck("compare", base, folder / name, *known, "--out", folder / "gate") == status, (seed, name)
        assert_files_say(folder / "gate", status)

    accepted = (folder / "known.csv").read_text()
    for case in names:
        if can_worsen(case, old, new, cases):
            behaviour = dice.choice(WORSE[new[case]])
            worse = gate(f"worse-{case}", new | {case: behaviour})
            excused = f"mock,*,{CAUSES.get(behaviour)},soon,{case}" in accepted and new[case] in CAUSES
            assert excused or SEVERITY.index(worse) >= SEVERITY.index(status), (seed, case, new, behaviour)
    return status


if __name__ == "__main__":
    seen = Counter(check_round(seed, sys.argv[1]) for seed in range(int(sys.argv[2]) if sys.argv[2:] else 16))
    print("statuses:", dict(seen))
    assert set(seen) == set(SEVERITY)
