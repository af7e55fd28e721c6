#!/bin/bash
# The adapter module installs with pip from a git URL where there is no compiler, and serves from there.
# shellcheck source=tests/adapters/python.sh
. "$MOECHECK_SOURCE/tests/adapters/python.sh"

mkdir -p clone/kernels
cp -r "$MOECHECK_SOURCE"/{pyproject.toml,setup.py,CMakeLists.txt,python} clone
cp -r "$MOECHECK_SOURCE/kernels/adapters" clone/kernels
git -C clone init -q
git -C clone add .
git -C clone -c user.name=test -c user.email=test@example.invalid commit -qm Copy

expect 0 env CC=/nonexistent "$MOECHECK_PYTHON" -m pip install --no-index --no-build-isolation --target site "git+file://$PWD/clone"
printed "moecheck-$(sed -n 's/^project(moecheck VERSION \([0-9.]*\).*/\1/p' "$MOECHECK_SOURCE/CMakeLists.txt")"
[[ ! -e site/bin/moecheck ]] || fail "a command that cannot work would hide the real one"

expect 1 env PYTHONPATH=site "$MOECHECK_PYTHON" -m moecheck_adapters trch
printed "FILE.py|$(column "$MOECHECK_SOURCE/kernels/adapters/adapters.csv" name | LC_ALL=C sort | paste -sd '|')"
