"""Takes two seconds over the first call of 4 tokens, or with `opt.again=1` over every one."""

import time

from moecheck_adapters.bundled import torch as right


def load(layer):
    kernel, again, sizes = right.load(layer), layer.option("again", "0") == "1", set()
    run = kernel.run

    def compile_and_run(call):
        if len(call.x) == 4 and (again or 4 not in sizes):
            time.sleep(2)
        sizes.add(len(call.x))
        return run(call)

    kernel.run = compile_and_run
    return kernel
