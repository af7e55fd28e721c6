/* moecheck-faulty: a deliberately wrong kernel, which `moecheck run --kernel NAME --fault FAULT` starts. */
#include "kernels/faults/faulty_kernel.h"

#include <string.h>

enum { BAD_USAGE = 2 };

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--list") == 0) {
        for (const FaultClass *const *kind = FAULT_CLASSES; *kind; kind++)
            printf("%s\t%s\n", (*kind)->name, (*kind)->description);
        return 0;
    }
    if (argc != 3) {
        fputs("usage: moecheck-faulty KERNEL FAULT[:KEY=VALUE...]\n       moecheck-faulty --list\n", stderr);
        return BAD_USAGE;
    }
    Error error;
    Fault fault;
    const KernelFormats *kernel = faulty_kernel_find(argv[1], &error);
    if (!kernel || !fault_parse(&fault, argv[2], &error)) {
        make_printable(error.message);
        fprintf(stderr, "moecheck-faulty: %s\n", error.message);
        return BAD_USAGE;
    }
    return faulty_kernel_serve(kernel, &fault);
}
