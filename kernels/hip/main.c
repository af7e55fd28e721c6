/* moecheck-kernels-host, -cuda and -hip: one built-in kernel as a subject. */
#include "kernels/hip/built_in.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BAD_USAGE = 2 };

static int serve(BuiltIn *self) {
    const Device *device = &self->device;
    bool on_host = device->memory == &HOST_MEMORY;
    const char *const environment[] = {"kernels",
                                       MOECHECK_VERSION,
                                       "build",
                                       device->build,
                                       "compiler",
                                       device->compiler,
                                       on_host ? NULL : "runtime",
                                       device->runtime,
                                       "driver",
                                       device->driver,
                                       "compute_units",
                                       device->compute_units,
                                       NULL};
    return moecheck_serve(&(MoecheckSubject){.size = sizeof(MoecheckSubject),
                                             .name = self->kernel->name,
                                             .arch = device->arch,
                                             .device = device->name,
                                             .environment = environment,
                                             .memory = on_host ? NULL : device->memory,
                                             .state = self,
                                             .features = KERNEL_FEATURES,
                                             .load = built_in_load,
                                             .run = built_in_run,
                                             .reduce = self->kernel->reduces ? built_in_reduce : NULL});
}

int main(int count, char **arguments) {
    const char *word = count == 2 ? arguments[1] : "";
    if (!strcmp(word, "--list")) {
        kernel_print_list();
        return EXIT_SUCCESS;
    }
    BuiltIn self = {.kernel = kernel_find(word)};
    if (!self.kernel && strcmp(word, "--probe") != 0) {
        if (word[0] && word[0] != '-')
            fprintf(stderr, "there is no kernel '%s'\n", word);
        fprintf(stderr, "usage: %s KERNEL | --list | --probe\n", arguments[0]);
        return BAD_USAGE;
    }
    Error error;
    if (!device_open(&self.device, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    if (self.kernel)
        return serve(&self);
    printf("%s\t%s\n", self.device.arch, self.device.name);
    return EXIT_SUCCESS;
}
