#!/bin/bash
# A user's adapter runs behind wrappers that have nothing of ours, and what goes wrong there gets the right verdict.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"

mkdir bin far
# Like an image whose entrypoint is a server: it works only with stdin open and the entrypoint replaced.
cat >bin/docker <<'END'
#!/bin/sh
[ "$1 $2 $3 $4 $5" = "run -i --entrypoint=env --rm image:tag" ] || { echo "starting the server: $*" >&2; exit 9; }
shift 5
cd far && exec env -i PATH="$PATH" MOECHECK_PYTHON="$MOECHECK_PYTHON" TMPDIR="$PWD" "$@"
END
# Like ssh, it parses its arguments again, and its login prints a line with no end.
cat >bin/remote <<'END'
#!/bin/sh
printf Welcome
cd far && TMPDIR=$PWD exec sh -c "$*"
END
chmod +x bin/*
PATH=$PWD/bin:$PATH
spec=hidden=64,intermediate=32,experts=4,top_k=2,weights=bf16,data=normal

# The example, made noisy in every way, with faults that options turn on.
cat "$MOECHECK_SOURCE/examples/adapter/eager_moe.py" - >"it's mine.py" <<'END'
import ctypes, os
print("imported", end="")
def load(layer, load=load):
    kernel, fault = load(layer), layer.option("fault", "none", "overrun", "reshape", "crash", "overread")
    def run(call):
        print("from Python", flush=True)
        os.system("echo from a child; cat")
        if fault == "overrun":
            ctypes.memset(torch.empty(4).data_ptr(), 0, 20)
        if fault == "overread":
            ctypes.string_at(call.x.data_ptr() + call.x.nbytes, 2)
        if fault == "reshape":
            call.x.view(-1, 7, 11)
        if fault == "crash":
            os._exit(3)
        return kernel.run(call)
    return Kernel(run)
GATE_OPTIONS = ["fault=crash"]
END
expect 0 moecheck run --kernel "it's mine.py" --wrap 'docker run --rm image:tag' --case "$spec,opt.fault=none|overread" --out docker
cat docker/*.log >log
contains log "from a child"

expect 1 moecheck run --kernel "it's mine.py" --wrap remote --case "$spec,opt.fault=overrun|reshape|crash" --out remote
same "$(column remote/results.csv cause | sort | paste -sd ' ')" "crash overrun reshape"
contains remote/env.csv options,fault=crash

expect 1 moecheck run --kernel "it's mine.py" --wrap 'docker run --rm image:tag' --sanitize --out fenced \
    --case "$spec,opt.fault=none|overread|overrun"
same "$(column fenced/results.csv cause | paste -sd ' ')" " crash crash"

# There is no GPU, so the import fails: no verdict, not a failure.
expect 3 moecheck run --kernel aiter-a8w4 --wrap remote --case "$spec" --out absent
printed "need a GPU"
same "$(ls far)" ""
