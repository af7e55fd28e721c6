"""Prints, as one bash script, the commands of a guide or the steps of a CI example.

Usage: scripts.py guide|pipeline FILE
"""

import re
import shlex
import sys
from pathlib import Path


def guide(text):
    """Every sh block. A command must succeed, unless its line ends with `# exits N`."""
    blocks = "".join(re.findall(r"^```sh\n(.*?)^```$", text, re.M | re.S))
    return re.sub(r"^(.*?) +# exits (\d+)$", r"status=0; \1 || status=$?; [ $status = \2 ]", blocks, flags=re.M)


def pipeline(text):
    """Every step runs, and the status is 1 if any failed."""
    import yaml

    document = yaml.safe_load(text)
    if "jobs" in document:
        steps = [step["run"] for job in document["jobs"].values() for step in job["steps"] if "run" in step]
    else:
        steps = [step["command"].replace("$$", "$") for step in document["steps"]]
    lines = [f"export {name}={shlex.quote(value)}" for name, value in document["env"].items()]
    lines += [f"bash -ec {shlex.quote(step)} || failed=1" for step in steps]
    return "\n".join([*lines, 'exit "${failed:-0}"'])


if __name__ == "__main__":
    print({"guide": guide, "pipeline": pipeline}[sys.argv[1]](Path(sys.argv[2]).read_text(encoding="utf-8")))
