#!/usr/bin/env bash
# A GPU toolchain with a part missing costs only the programs that need it, even if it was whole at the last build.
# shellcheck source=tests/support/shell.sh
source "$MOECHECK_SOURCE/tests/support/shell.sh"

[[ -x $MOECHECK_BUILD/moecheck-kernels-hip ]] || skip "no HIP compiler was found"
cached() {
    sed -n "s/^$1:[A-Z]*=//p" "$MOECHECK_BUILD/CMakeCache.txt"
}

# program FILE COMMAND
program() {
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

# clang looks for its tools in the folder of -B first. One agent keeps the probes to one arch.
mkdir tools
program clang++ "exec '$(cached MOECHECK_HIP_COMPILER)' -B '$PWD/tools' \"\$@\""
program agents 'echo gfx942'
whole=(-DMOECHECK_CUDA=OFF "-DMOECHECK_HIP_COMPILER=$PWD/clang++" "-DMOECHECK_AGENT_ENUMERATOR=$PWD/agents"
    "-DMOECHECK_HIP_LIBRARY=$(cached MOECHECK_HIP_LIBRARY)" "-DMOECHECK_HIP_INCLUDE_DIR=$(cached MOECHECK_HIP_INCLUDE_DIR)")

# builds "BUILD..." OPTION...: it configures, and these are the builds of the kernels that it would make.
builds() {
    expect 0 cmake -S "$MOECHECK_SOURCE" -B build "${whole[@]}" "${@:2}"
    same "$(grep -oP 'moecheck-kernels-\K\w+(?=\.dir)' build/CMakeFiles/TargetDirectories.txt | sort | xargs)" "$1"
}

builds "hip host"
for tool in clang-offload-bundler lld; do
    program "tools/$tool" "echo no-$tool >&2; exit 127"
    builds host
    printed "Building without the hip kernels"
    printed "no-$tool"
    rm "tools/$tool"
done
builds host "-DMOECHECK_HIP_COMPILER=$PWD/removed"

# A compiler that knows the arch, but is too old for its matrix instruction.
program old-clang++ "exec '$PWD/clang++' -D__builtin_amdgcn_mfma_f32_16x16x16bf16_1k=unknown \"\$@\""
builds host "-DMOECHECK_HIP_COMPILER=$PWD/old-clang++"
printed "Building without the hip kernels for gfx942"

mkdir -p include/hip
touch include/hip/hip_runtime.h libamdhip64.so
echo '#include <removed.h>' >include/hip/hip_runtime_api.h
for part in "INCLUDE_DIR=$PWD/include" "LIBRARY=$PWD/libamdhip64.so" "LIBRARY=$PWD/removed.so"; do
    builds host "-DMOECHECK_HIP_$part"
    printed "Building without HIP's runtime"
done

# An nvcc that compiles, beside a runtime library that holds nothing.
mkdir -p cuda/{bin,include,lib64}
touch cuda/include/cuda_runtime.h cuda/lib64/libcudart{.so,_static.a}
echo 'void cudaLaunchKernel(void); int main(void) { cudaLaunchKernel(); }' >launch.c
program cuda/bin/nvcc "echo 'Cuda compilation tools, release 12.0, V12.0.0'
while [ \$# -gt 1 ]; do [ \$1 != -o ] || cc -c '$PWD/launch.c' -o \$2; shift; done"
builds "hip host" -DMOECHECK_CUDA=ON "-DCUDAToolkit_ROOT=$PWD/cuda"
printed "Building without the cuda kernels"

# Archs that were asked for by name are not dropped quietly.
program tools/lld 'exit 127'
expect 1 cmake -S "$MOECHECK_SOURCE" -B build "${whole[@]}" -DMOECHECK_HIP_ARCHS=gfx942
printed MOECHECK_HIP_ARCHS
