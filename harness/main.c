#include "harness/cli/blas.h"
#include "harness/cli/command.h"
#include "harness/cli/console.h"

int main(int argc, char **argv) {

    Error error;
    if (!blas_prepare(argv, &error)) {
        console_note("%s", error.message);
        return STATUS_USAGE;
    }
    return argc ? command_dispatch(argv + 1) : STATUS_USAGE;
}
