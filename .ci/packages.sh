# shellcheck shell=bash disable=SC2034 # the lists are used by ./dev and .ci/run
# What moecheck needs, by Debian's names, and a way to install it.
BUILD_PACKAGES=(build-essential cmake ninja-build libopenblas-dev libcsv-dev libjansson-dev librandom123-dev)
TEST_PACKAGES=(check pkg-config git python3)
WHEEL_PACKAGES=(python3-pip python3-venv)
LINT_PACKAGES=(clang-format clang-tidy libomp-dev shellcheck python3-venv)
PYTHON_LINTERS=(ruff==0.17.8 mypy==2.5.0 pytest)
# Libraries that formats, checkpoints and the emulator are held to. They go beside torch.
PYTHON_PEERS=(torchao==0.18.0 transformers==5.27.1 compressed-tensors==0.21.0 pytest triton==3.9.0)
# What the upstream code in the contract tests cannot do without.
CONTRACT_PEERS=(pandas msgspec pydantic)
# The emulator, and the AMD build of the kernels.
EMULATOR_PACKAGES=(llvm-22 libmsgpack-dev clang-22 clang-tools-22 lld-22 libamdhip64-dev)
# Without these some tests are skipped: those for AMD, the fuzzers and the browser.
OPTIONAL_TEST_PACKAGES=("${EMULATOR_PACKAGES[@]}" clang libclang-rt-dev chromium chromium-driver python3-selenium python3-yaml)

is_installed() {
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# install_packages NAME...: where it cannot, it says so and goes on, since they may have been installed another way.
install_packages() {
    command -v apt-get >/dev/null || return 0
    local package missing=() as_root=()
    for package; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq >&2 || true # one unreachable source need not stop the rest
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
        -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2 || echo "Could not install ${missing[*]}; trying without" >&2
}
