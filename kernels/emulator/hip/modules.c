#include "kernels/emulator/hip/modules.h"

#include "base/files.h"
#include "base/numeric.h"

#include <stdlib.h>
#include <string.h>

/* A kernel's stub or a variable's shadow on the host, and its name on the device. */
typedef struct {
    const void *host;
    const char *name;
} Registration;

struct Module {
    Module *older;
    const void *image; /* until it is loaded, which a registered one is at its first use */
    HipError status;
    CodeObject object;
    Function *functions;
    Registration *registrations;
    size_t registration_count;
    Arena arena;
};

static Module *newest;

static Module *module_new(const void *image) {
    Module *module = calloc(1, sizeof *module);
    if (module) {
        *module = (Module){.older = newest, .image = image};
        newest = module;
    }
    return module;
}

static HipError module_free(Runtime *runtime, Module *module) {
    Module **link = &newest;
    while (*link && *link != module)
        link = &(*link)->older;
    if (!*link)
        return hipErrorInvalidHandle;
    *link = module->older;
    object_unload(&module->object, &runtime->heap);
    arena_free(&module->arena);
    free(module);
    return hipSuccess;
}

static bool find_functions(Module *module, const Target *target, Error *error) {
    const CodeObject *object = &module->object;
    if (!(module->functions = ARENA_NEW(&module->arena, Function, object->kernel_count)))
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < object->kernel_count; i++) {
        Function *function = &module->functions[i];
        *function = (Function){.object = object, .info = &object->kernels[i]};
        size_t bytes;
        const uint8_t *descriptor = object_symbol(object, function->info->symbol, &bytes);
        if (!descriptor)
            return FAIL(error, "it has no symbol %s", function->info->symbol);
        memcpy(&function->descriptor, descriptor, sizeof(Descriptor));
        enum { PRELOAD_HEADER_BYTES = 256 }; /* loads the arguments for firmware that cannot preload them */
        uint64_t entry = descriptor - object->memory + function->descriptor.entry_offset;
        bool has_header = function->descriptor.preload & 0x7F && !is_gfx12(target);
        function->entry = code_at(&object->code, entry + (has_header ? PRELOAD_HEADER_BYTES : 0));
        if (!function->entry)
            return FAIL(error, "%s starts at no instruction", function->info->name);
    }
    return true;
}

static HipError module_load(Runtime *runtime, Module *module, size_t bytes) {
    if (!module->image)
        return module->status;
    Error error;
    Loaded loaded = object_load(&module->object, module->image, bytes, &runtime->target, &runtime->heap, &error);
    module->image = NULL;
    if (loaded == LOADED_LACKING)
        runtime_give_up("%s", error.message);
    if (loaded == LOADED_WHOLE && find_functions(module, &runtime->target, &error))
        return hipSuccess;
    fprintf(stderr, "emulator: cannot load a code object: %s\n", error.message);
    return module->status = loaded == LOADED_OTHER_ARCH ? hipErrorNoBinaryForGpu : hipErrorInvalidImage;
}

static HipError load_image(Module **module, const void *image, size_t bytes) {
    Runtime *runtime = runtime_enter();
    *module = module_new(image);
    HipError status = *module ? module_load(runtime, *module, bytes) : hipErrorOutOfMemory;
    if (status != hipSuccess) {
        module_free(runtime, *module);
        *module = NULL;
    }
    return runtime_leave(status);
}

HIP_API HipError hipModuleLoadData(Module **module, const void *image) {
    return image ? load_image(module, image, SIZE_MAX) : runtime_status(hipErrorInvalidValue);
}

HIP_API HipError hipModuleLoadDataEx(Module **module, const void *image) {
    return hipModuleLoadData(module, image);
}

HIP_API HipError hipModuleLoad(Module **module, const char *path) {
    Text content = {0};
    Error error;
    HipError status = file_read(path, INT32_MAX, &content, &error)
                          ? load_image(module, text_string(&content), content.length)
                          : runtime_status(hipErrorFileNotFound);
    text_free(&content);
    return status;
}

HIP_API HipError hipModuleUnload(Module *module) {
    return runtime_leave(module_free(runtime_enter(), module));
}

static HipError find_function(const Module *module, const char *name, Function **function) {
    for (size_t i = 0; i < module->object.kernel_count; i++)
        if (strcmp(module->functions[i].info->name, name) == 0) {
            *function = &module->functions[i];
            return hipSuccess;
        }
    return hipErrorNotFound;
}

HIP_API HipError hipModuleGetFunction(Function **function, Module *module, const char *name) {
    return runtime_status(module ? find_function(module, name, function) : hipErrorInvalidHandle);
}

HIP_API HipError hipFuncGetAttribute(int *value, unsigned attribute, const Function *function) {
    const CodeObject *object = function->object;
    const uint32_t known[] = {function->info->most_threads, function->descriptor.lds_bytes, 0 /* constant memory */,
                              function->descriptor.scratch_bytes,
                              object->code.vector_registers + object->code.accumulators};
    if (attribute >= COUNT_OF(known))
        runtime_give_up("the emulator lacks attribute %u of hipFuncGetAttribute", attribute);
    *value = (int)known[attribute];
    return hipSuccess;
}

// NOLINTBEGIN(bugprone-reserved-identifier): compilers call these by name
HIP_API Module *__hipRegisterFatBinary(const void *wrapper) {
    const struct {
        uint32_t magic, version;
        const void *image;
    } *fat = wrapper;
    runtime_enter();
    Module *module = module_new(fat->image);
    runtime_leave(hipSuccess);
    return module;
}

HIP_API void __hipUnregisterFatBinary(Module *module) {
    hipModuleUnload(module);
}

HIP_API void __hipRegisterFunction(Module *module, const void *host, const char *host_name, const char *name) {
    (void)host_name;
    runtime_enter();
    if (!module || !(module->registrations = arena_grow(&module->arena, module->registrations,
                                                        module->registration_count, sizeof(Registration))))
        runtime_give_up("there is no memory to register %s", name);
    module->registrations[module->registration_count++] = (Registration){host, name};
    runtime_leave(hipSuccess);
}

HIP_API void __hipRegisterVar(Module *module, const void *host, const char *host_name, const char *name) {
    __hipRegisterFunction(module, host, host_name, name);
}
// NOLINTEND(bugprone-reserved-identifier)

/* Returns the name, with the module loaded, or NULL. */
static const char *find_registered(Runtime *runtime, const void *host, Module **module) {
    for (*module = newest; *module; *module = (*module)->older)
        for (size_t i = 0; i < (*module)->registration_count; i++)
            if ((*module)->registrations[i].host == host) {
                if (module_load(runtime, *module, SIZE_MAX) != hipSuccess)
                    runtime_give_up("the subject holds no code that loads on %s; build it with --offload-arch=%s",
                                    runtime->target.arch, runtime->target.arch);
                return (*module)->registrations[i].name;
            }
    return NULL;
}

HipError modules_find_stub(Runtime *runtime, const void *stub, Function **function) {
    Module *module;
    const char *name = find_registered(runtime, stub, &module);
    return name && find_function(module, name, function) == hipSuccess ? hipSuccess : hipErrorInvalidDeviceFunction;
}

HIP_API HipError hipGetFuncBySymbol(Function **function, const void *stub) {
    return runtime_leave(modules_find_stub(runtime_enter(), stub, function));
}

/* NULL unless the variable has those bytes. */
static uint8_t *find_variable(const void *shadow, size_t offset, size_t bytes) {
    Module *module;
    size_t size = 0;
    const char *name = find_registered(runtime_enter(), shadow, &module);
    uint8_t *address = name ? object_symbol(&module->object, name, &size) : NULL;
    runtime_leave(hipSuccess);
    return address && offset <= size && bytes <= size - offset ? address + offset : NULL;
}

HIP_API HipError hipGetSymbolAddress(void **address, const void *shadow) {
    return runtime_status((*address = find_variable(shadow, 0, 0)) ? hipSuccess : hipErrorInvalidSymbol);
}

HIP_API HipError hipMemcpyToSymbol(const void *shadow, const void *from, size_t bytes, size_t offset) {
    void *to = find_variable(shadow, offset, bytes);
    return runtime_status(to && memcpy(to, from, bytes) ? hipSuccess : hipErrorInvalidSymbol);
}

HIP_API HipError hipMemcpyFromSymbol(void *to, const void *shadow, size_t bytes, size_t offset) {
    const void *from = find_variable(shadow, offset, bytes);
    return runtime_status(from && memcpy(to, from, bytes) ? hipSuccess : hipErrorInvalidSymbol);
}
