#include "kernels/emulator/hip/runtime.h"

#include "base/numeric.h"
#include "kernels/emulator/interface.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* An MI250X's die, an MI300X, an MI355X, and gfx1250 as aiter's tables have it. */
static const Target TARGETS[] = {{"gfx90a", 0x3F, 9, 0, 110, 64 << 10, 64, .fnuz = false},
                                 {"gfx942", 0x4C, 9, 4, 304, 64 << 10, 64, .fnuz = true},
                                 {"gfx950", 0x4F, 9, 5, 256, 160 << 10, 64, .fnuz = false},
                                 {"gfx1250", 0x49, 12, 5, 256, 320 << 10, 32, .fnuz = false}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local HipError last_error;

static bool is_set(const char *variable) {
    const char *value = getenv(variable);
    return value && strcmp(value, "1") == 0;
}

static void configure(Runtime *runtime) {
    const char *arch = getenv(EMULATOR_ARCH_VARIABLE);
    for (size_t i = 0; arch && i < COUNT_OF(TARGETS); i++)
        if (strcmp(arch, TARGETS[i].arch) == 0)
            runtime->target = TARGETS[i];
    if (!runtime->target.arch)
        runtime_give_up("%s names no arch that the emulator has", EMULATOR_ARCH_VARIABLE);
    runtime->target.published_sums = is_set(EMULATOR_PUBLISHED_SUMS_VARIABLE);
    runtime->sanitizes = is_set(EMULATOR_SANITIZE_VARIABLE);
}

Runtime *runtime_enter(void) {
    static Runtime runtime;
    pthread_mutex_lock(&lock);
    if (!runtime.target.arch)
        configure(&runtime);
    return &runtime;
}

HipError runtime_status(HipError status) {
    last_error = status ? status : last_error;
    return status;
}

HipError runtime_leave(HipError status) {
    pthread_mutex_unlock(&lock);
    return runtime_status(status);
}

void runtime_report(const char *kind, const char *message) {
    fprintf(stderr, "emulator: %s: %s\n", kind, message);
    const char *path = getenv(EMULATOR_REPORT_VARIABLE);
    FILE *report = path ? fopen(path, "ae") : NULL;
    if (report) {
        fprintf(report, "%s: %s\n", kind, message);
        fclose(report);
    }
}

void runtime_give_up(const char *format, ...) {
    Error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    runtime_report(EMULATOR_LACKING, error.message);
    _Exit(EXIT_FAILURE);
}

HIP_API HipError hipGetProcAddress(const char *name, void **function) {
    bool has_two_layouts = strcmp(name, "hipGetDeviceProperties") == 0;
    *function = dlsym(RTLD_DEFAULT, has_two_layouts ? "hipGetDevicePropertiesR0600" : name);
    return runtime_status(*function ? hipSuccess : hipErrorNotFound);
}

HIP_API HipError hipPeekAtLastError(void) {
    return last_error;
}

HIP_API HipError hipGetLastError(void) {
    HipError status = last_error;
    last_error = hipSuccess;
    return status;
}

HIP_API const char *hipGetErrorName(HipError status) {
#define NAME_OF(name, value, text) status == (name) ? #name:
    return HIP_ERRORS(NAME_OF) "hipErrorUnknown";
}

HIP_API const char *hipGetErrorString(HipError status) {
#define TEXT_OF(name, value, text) status == (name) ? (text):
    return HIP_ERRORS(TEXT_OF) "unknown error";
}
