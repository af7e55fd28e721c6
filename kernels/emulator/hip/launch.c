/* Launches: the arguments as a kernel finds them, and what becomes of findings. */
#include "base/numeric.h"
#include "kernels/emulator/hip/modules.h"
#include "kernels/emulator/interface.h"
#include "kernels/emulator/machine/grid.h"
#include "kernels/emulator/sanitizer/sanitizer.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    uint32_t size[3];
} Dim3;

typedef struct {
    Dim3 groups, threads;
    size_t dynamic_lds_bytes;
    void *stream;
} Configuration;

/* Either one pointer for each argument, or all of them laid out. */
typedef struct {
    void **pointers;
    const void *buffer;
    size_t buffer_bytes;
} Given;

static uint64_t hidden_value(const char *kind, const Configuration *configuration) {
    const uint32_t *groups = configuration->groups.size, *threads = configuration->threads.size;
    const struct {
        const char *start;
        uint64_t value;
    } known[] = {{"block_count_x", groups[0]},
                 {"block_count_y", groups[1]},
                 {"block_count_z", groups[2]},
                 {"group_size_x", threads[0]},
                 {"group_size_y", threads[1]},
                 {"group_size_z", threads[2]},
                 {"remainder_", 0},
                 {"global_offset_", 0},
                 {"grid_dims", groups[2] > 1 || threads[2] > 1 ? 3 : 1 + (groups[1] > 1 || threads[1] > 1)},
                 {"dynamic_lds_size", configuration->dynamic_lds_bytes},
                 {"shared_base", LDS_APERTURE >> 32},
                 {"private_base", SCRATCH_APERTURE >> 32}};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strncmp(kind, known[i].start, strlen(known[i].start)) == 0)
            return known[i].value;
    return SERVICE_APERTURE;
}

static bool fill_arguments(uint8_t *out, size_t bytes, const KernelInfo *info, const Configuration *configuration,
                           Given given) {
    static const char HIDDEN[] = "hidden_";
    if (given.buffer)
        memcpy(out, given.buffer, given.buffer_bytes);
    for (const Argument *argument = info->arguments; argument < info->arguments + info->argument_count; argument++) {
        if ((size_t)argument->offset + argument->size > bytes)
            return false;
        if (strncmp(argument->kind, HIDDEN, strlen(HIDDEN)) == 0) {
            uint64_t value = hidden_value(argument->kind + strlen(HIDDEN), configuration);
            memcpy(out + argument->offset, &value, MIN(argument->size, sizeof value));
        } else if (given.pointers) {
            memcpy(out + argument->offset, *given.pointers++, argument->size);
        } else if (!given.buffer) {
            return false;
        }
    }
    return true;
}

/* hsa_kernel_dispatch_packet_t, from which older code reads its sizes. */
typedef struct {
    uint16_t header, dimensions, threads[3], reserved;
    uint32_t grid[3], scratch_bytes, lds_bytes;
    uint64_t unused[4];
} Packet;

static void fill_packet(Packet *packet, const Dispatch *dispatch) {
    *packet = (Packet){
        .dimensions = 3, .scratch_bytes = dispatch->descriptor.scratch_bytes, .lds_bytes = dispatch->lds_bytes};
    for (int axis = 0; axis < 3; axis++) {
        packet->threads[axis] = dispatch->threads[axis];
        packet->grid[axis] = dispatch->threads[axis] * dispatch->groups[axis];
    }
}

static bool is_valid(const Configuration *configuration, const Function *function, const Target *target) {
    enum { MOST_THREADS = 1024 };
    uint64_t threads = 1;
    for (int axis = 0; axis < 3; axis++) {
        uint64_t across = configuration->threads.size[axis], in_all = across * configuration->groups.size[axis];
        if (!in_all || in_all > UINT32_MAX || across > MOST_THREADS)
            return false;
        threads *= across;
    }
    return threads <= MIN(function->info->most_threads, MOST_THREADS) &&
           configuration->dynamic_lds_bytes <= UINT32_MAX &&
           function->descriptor.lds_bytes + configuration->dynamic_lds_bytes <= (size_t)target->lds_bytes;
}

/* A fault ends the process, as it does with HIP. */
static void run(Runtime *runtime, const Dispatch *dispatch) {
    static Findings findings;
    memset(findings.counts, 0, sizeof findings.counts);
    if (!dispatch->id)
        runtime_report(EMULATOR_RUNNING, runtime->target.arch);
    bool whole = runtime->sanitizes ? sanitizer_run(dispatch, &findings)
                                    : grid_run(&(Run){.dispatch = dispatch, .findings = &findings});
    for (int kind = 0; kind < FOUND_KINDS; kind++)
        for (const Finding *found = findings.found[kind]; found < findings.found[kind] + findings.counts[kind];
             found++) {
            char heading[sizeof found->topic + 16];
            snprintf(heading, sizeof heading, "%s%s%s", FINDING_NAMES[kind], *found->topic ? " " : "", found->topic);
            runtime_report(heading, found->message);
        }
    if (!whole)
        _Exit(EXIT_FAILURE);
}

static HipError launch(Runtime *runtime, const Function *function, const Configuration *configuration, Given given) {
    enum { DYNAMIC_STACK_BYTES = 1024, CACHE_LINE = 64 };
    if (!is_valid(configuration, function, &runtime->target))
        return hipErrorInvalidConfiguration;
    Dispatch dispatch = {.target = &runtime->target,
                         .heap = &runtime->heap,
                         .name = function->info->name,
                         .code = &function->object->code,
                         .entry = function->entry,
                         .descriptor = function->descriptor,
                         .lds_bytes = function->descriptor.lds_bytes + configuration->dynamic_lds_bytes,
                         .argument_bytes = MAX(function->info->argument_bytes, given.buffer_bytes)};
    memcpy(dispatch.groups, configuration->groups.size, sizeof dispatch.groups);
    memcpy(dispatch.threads, configuration->threads.size, sizeof dispatch.threads);
    dispatch.descriptor.scratch_bytes += function->info->has_dynamic_stack ? DYNAMIC_STACK_BYTES : 0;
    /* Compilers widen the last load of the arguments, since the runtime pads them. */
    uint8_t *arguments =
        heap_allocate(&runtime->heap, ROUND_UP(dispatch.argument_bytes, CACHE_LINE), "the kernel's arguments");
    Packet *packet = heap_allocate(&runtime->heap, sizeof *packet, "the dispatch packet");
    HipError status = hipErrorOutOfMemory;
    if (arguments && packet)
        status = fill_arguments(arguments, dispatch.argument_bytes, function->info, configuration, given)
                     ? hipSuccess
                     : hipErrorInvalidValue;
    if (status == hipSuccess) {
        fill_packet(packet, &dispatch);
        dispatch.arguments = arguments;
        dispatch.packet = (const uint8_t *)packet;
        dispatch.id = runtime->launches++;
        run(runtime, &dispatch);
    }
    heap_release(&runtime->heap, arguments);
    heap_release(&runtime->heap, packet);
    return status;
}

HIP_API HipError hipLaunchKernel(const void *stub, Dim3 groups, Dim3 threads, void **pointers, size_t lds_bytes,
                                 void *stream) {
    Runtime *runtime = runtime_enter();
    Function *function;
    HipError status = modules_find_stub(runtime, stub, &function);
    if (status == hipSuccess)
        status = launch(runtime, function, &(Configuration){groups, threads, lds_bytes, stream},
                        (Given){.pointers = pointers});
    return runtime_leave(status);
}

HIP_API HipError hipModuleLaunchKernel(const Function *function, unsigned groups_x, unsigned groups_y,
                                       unsigned groups_z, unsigned threads_x, unsigned threads_y, unsigned threads_z,
                                       unsigned lds_bytes, void *stream, void **pointers, void **extra) {
    enum { BUFFER_POINTER = 1, BUFFER_SIZE = 2 };
    Given given = {.pointers = pointers};
    if (extra && (uintptr_t)extra[0] == BUFFER_POINTER && (uintptr_t)extra[2] == BUFFER_SIZE)
        given = (Given){NULL, extra[1], *(size_t *)extra[3]};
    Configuration configuration = {
        {{groups_x, groups_y, groups_z}}, {{threads_x, threads_y, threads_z}}, lds_bytes, stream};
    Runtime *runtime = runtime_enter();
    return runtime_leave(function ? launch(runtime, function, &configuration, given) : hipErrorInvalidHandle);
}

/* A workgroup that polls gives way to the others, so every launch is a cooperative one. */
HIP_API HipError hipModuleLaunchCooperativeKernel(const Function *function, unsigned groups_x, unsigned groups_y,
                                                  unsigned groups_z, unsigned threads_x, unsigned threads_y,
                                                  unsigned threads_z, unsigned lds_bytes, void *stream,
                                                  void **pointers) {
    return hipModuleLaunchKernel(function, groups_x, groups_y, groups_z, threads_x, threads_y, threads_z, lds_bytes,
                                 stream, pointers, NULL);
}

HIP_API HipError hipDrvLaunchKernelEx(void) {
    runtime_give_up("the emulator lacks clusters of workgroups");
}

/* What <<<...>>> holds, until the stub takes it. Its arguments may themselves launch. */
static _Thread_local Configuration pushed[16];
static _Thread_local size_t pushed_count;

// NOLINTBEGIN(bugprone-reserved-identifier): compilers call these by name
HIP_API HipError __hipPushCallConfiguration(Dim3 groups, Dim3 threads, size_t lds_bytes, void *stream) {
    if (pushed_count == COUNT_OF(pushed))
        runtime_give_up("the emulator lacks launches nested %zu deep", pushed_count);
    pushed[pushed_count++] = (Configuration){groups, threads, lds_bytes, stream};
    return hipSuccess;
}

HIP_API HipError __hipPopCallConfiguration(Dim3 *groups, Dim3 *threads, size_t *lds_bytes, void **stream) {
    Configuration top = pushed_count ? pushed[--pushed_count] : (Configuration){0};
    *groups = top.groups;
    *threads = top.threads;
    *lds_bytes = top.dynamic_lds_bytes;
    *stream = top.stream;
    return hipSuccess;
}
// NOLINTEND(bugprone-reserved-identifier)
