/* moecheck-aiter-asm: the assembly kernels of the aiter checkout in AITER_DIR, as a subject. */
#include "base/files.h"
#include "kernels/aiter_asm/launch.h"

#include <hip/hip_runtime_api.h>
#include <moecheck/subject_hip.h>
#include <stdlib.h>
#include <string.h>

static bool is_set_to(const char *variable, const char *value) {
    const char *set = getenv(variable);
    return set && !strcmp(set, value);
}

/* Cuts the features off the arch's name in `properties`. */
static bool open_gpu(AiterAsm *self, hipDeviceProp_t *properties, Arena *arena, Error *error) {
    const char *checkout = getenv("AITER_DIR");
    if (!checkout || !*checkout)
        return FAIL(error, "set AITER_DIR to a checkout of https://github.com/ROCm/aiter");
    const char *reason = moecheck_hip_reason(hipGetDeviceProperties(properties, 0));
    if (reason)
        return FAIL(error, "no usable GPU: %s; --emulate gfx942 or --emulate gfx950 needs none", reason);
    char *arch = properties->gcnArchName;
    arch[strcspn(arch, ":")] = 0;
    *self = (AiterAsm){.gpu = {moecheck_hip_memory(), !strncmp(arch, "gfx942", 6), properties->multiProcessorCount},
                       .folder = arena_printf(arena, "%s/hsa/%s/fmoe", checkout, arch),
                       .skips_padding = !is_set_to("AITER_ENABLE_VSKIP", "0"),
                       .quantises_x = is_set_to("AITER_XBFLOAT16", "1") && !strcmp(arch, "gfx950")};
    if (!self->folder)
        return FAIL_NO_MEMORY(error);
    return path_is_folder(self->folder) || FAIL(error, "AITER_DIR: there is no folder %s", self->folder);
}

static int serve(AiterAsm *self, const hipDeviceProp_t *properties) {
    char units[16];
    snprintf(units, sizeof units, "%d", self->gpu.compute_units);
    const char *const environment[] = {"compute_units",
                                       units,
                                       "AITER_ENABLE_VSKIP",
                                       self->skips_padding ? "1" : "0",
                                       "AITER_XBFLOAT16",
                                       self->quantises_x ? "1" : "0",
                                       NULL};
    return moecheck_serve(&(MoecheckSubject){.size = sizeof(MoecheckSubject),
                                             .name = "aiter-asm",
                                             .arch = properties->gcnArchName,
                                             .device = properties->name,
                                             .environment = environment,
                                             .memory = self->gpu.memory,
                                             .state = self,
                                             .load = aiter_asm_load,
                                             .run = aiter_asm_run,
                                             .unload = aiter_asm_unload,
                                             .features = FEATURES});
}

int main(void) {
    AiterAsm self;
    hipDeviceProp_t properties;
    Arena arena = {0};
    Error error;
    int status = EXIT_FAILURE;
    if (open_gpu(&self, &properties, &arena, &error))
        status = serve(&self, &properties);
    else
        fprintf(stderr, "%s\n", error.message);
    arena_free(&arena);
    return status;
}
