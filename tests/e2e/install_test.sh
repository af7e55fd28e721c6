#!/bin/bash
# A fresh clone builds, installs and packages; each result works when moved, with the clone gone.
# shellcheck source=tests/support/shell.sh
. "$MOECHECK_SOURCE/tests/support/shell.sh"
git -C "$MOECHECK_SOURCE" rev-parse HEAD >/dev/null 2>&1 || skip "the source is not a git checkout"
command -v dpkg-deb >/dev/null || skip "there is no dpkg-deb"
PATH=${PATH#"$MOECHECK_BUILD:"}

git clone -q "$MOECHECK_SOURCE" clone
export CCACHE_BASEDIR=$PWD/clone
expect 0 clone/dev build -DMOECHECK_HIP=OFF -DMOECHECK_CUDA=OFF
expect 0 clone/dev run
printed PASSED
expect 0 cmake --install clone/build --prefix "$PWD/prefix"
expect 0 clone/dev package
mv clone/build/moecheck-*.{tar.gz,whl} clone/build/moecheck_*.deb .
rm -rf clone

mv prefix "moved prefix"
mkdir tarball
tar -xf moecheck-*.tar.gz -C tarball --strip-components 1
dpkg-deb --extract moecheck_*.deb deb
expect 0 apt-get --simulate install ./moecheck_*.deb

for root in "moved prefix" tarball deb/usr; do
    ln -sf "$PWD/$root/bin/moecheck" link
    expect 0 ./link run --suite smoke --kernel w4a16 --weights mxfp4 --activations bf16
    expect 1 ./link run --kernel w4a16 --fault gate-up-swap --case hidden=64,intermediate=32,experts=2,top_k=1,data=normal
    expect 0 ./link list backends
    # The adapter's module is found, so it is the missing torch that stops it.
    mkdir -p no-torch && echo 'raise ImportError("no torch here")' >no-torch/torch.py
    expect 3 env PYTHONPATH=no-torch MOECHECK_PYTHON=python3 ./link run --kernel torch
    printed "no torch here"
    for file in share/bash-completion/completions/moecheck share/doc/moecheck/{LICENSE,docs/reference.md} \
        include/moecheck/subject.h; do
        test -s "$root/$file" || fail "$root lacks $file"
    done
done
expect 0 deb/usr/bin/moecheck run

python3 -m venv bare
expect 0 bare/bin/pip install --no-index moecheck-*-linux_*.whl
expect 0 bare/bin/moecheck run
ldd bare/lib/python*/site-packages/moecheck/native/bin/moecheck{,-kernels-host} >libraries
! grep '=>' libraries | grep -vE 'lib(c|m|mvec)\.so' ||
    fail "the wheel needs more than the C library"

# This one sees the torch and pytest of the Python that it is made from.
"${MOECHECK_PYTHON:-python3}" -c 'import torch, pytest' 2>/dev/null || skip "the README's example needs torch and pytest"
"${MOECHECK_PYTHON:-python3}" -m venv --system-site-packages with-torch
expect 0 with-torch/bin/pip install --no-index moecheck-*.whl
# shellcheck disable=SC2016 # Markdown's fences
sed -n '/^```python$/,/^```$/{/^```/d;p}' "$MOECHECK_SOURCE/README.md" >test_readme.py
expect 0 with-torch/bin/python -m pytest --moecheck-out results test_readme.py
printed "1 passed"
