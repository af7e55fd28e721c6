#include "harness/subject/kernels.h"

#include "base/csv/csv_table.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/process/process.h"

#include <string.h>

const char *const DEVICE_NAMES[] = {"auto", "hip", "cuda", "host", NULL};

enum { QUERY_SECONDS = 120 };

const char *device_program(Arena *arena, Device device) {
    return arena_printf(arena, "%s/moecheck-kernels-%s", paths_program_folder(), DEVICE_NAMES[device]);
}

static bool query(const char *program, const char *flag, RunResult *result, Error *error) {
    Text command = {0};
    text_append_shell_word(&command, program);
    text_printf(&command, " %s", flag);
    RunOptions options = {.command = text_string(&command), .timeout = QUERY_SECONDS, .capture = true};
    bool ok = (!command.failed || FAIL_NO_MEMORY(error)) && process_run(&options, result, error) &&
              (result->status == 0 || FAIL(error, "%s %s %s", program, flag, result->summary));
    text_free(&command);
    return ok;
}

bool device_probe(Device device, Error *description) {
    Arena arena = {0};
    RunResult result = {0};
    const char *program = device_program(&arena, device);
    bool built = program && path_exists(program), usable = built && query(program, "--probe", &result, description);
    const char *found = text_string(&result.output);
    if (usable)
        error_format(description, "usable: %.*s", (int)strcspn(found, "\n"), found);
    else if (built)
        error_format(description, "not usable: the probe %s", result.summary);
    else
        error_format(description, "not built: its compiler was not found when moecheck was built");
    text_free(&result.output);
    arena_free(&arena);
    return usable;
}

Device device_best(void) {
    Error ignored;
    Device device = DEVICE_HIP;
    while (device < DEVICE_HOST && !device_probe(device, &ignored))
        device++;
    return device;
}

static void add_kernel(KernelList *list, Kernel kernel, Arena *arena) {
    Kernel *kernels = arena_grow(arena, list->kernels, list->count, sizeof kernel);
    if (!kernels)
        return;
    list->kernels = kernels;
    kernels[list->count++] = kernel;
}

/* The three builds share one source, and the host's runs everywhere. */
static bool add_built_in(KernelList *list, Arena *arena, Error *error) {
    RunResult result = {0};
    const char *program = device_program(arena, DEVICE_HOST);
    bool ok = (program || FAIL_NO_MEMORY(error)) && query(program, "--list", &result, error);
    char *lines = ok ? arena_strdup(arena, text_string(&result.output)) : NULL;
    text_free(&result.output);
    for (char *line; (line = strsep(&lines, "\n"));) {
        const char *name = strsep(&line, "\t"), *description = strsep(&line, "\t");
        if (description)
            add_kernel(list, (Kernel){name, description, line ? line : "", false, NULL}, arena);
    }
    return ok || FAIL_WITHIN(error, "cannot list the built-in kernels");
}

static bool add_adapters(KernelList *list, Arena *arena, Error *error) {
    static const CsvColumn columns[] = {{"name", NULL, true}, {"description", NULL, true}, {0}};
    const char *path = paths_data(arena, "adapters/adapters.csv");
    if (!path)
        return FAIL_NO_MEMORY(error);
    CsvTable table;
    bool ok = csv_table_read(&table, path, &(CsvSchema){.columns = columns}, error);
    for (size_t row = 0; ok && row < table.rows; row++) {
        const char *name = arena_strdup(arena, csv_table_text(&table, row, 0));
        add_kernel(list, (Kernel){name, arena_strdup(arena, csv_table_text(&table, row, 1)), "", true, NULL}, arena);
    }
    add_kernel(list,
               (Kernel){"aiter-asm",
                        "aiter's assembly kernels for the layer and for stage 1, from the checkout in AITER_DIR", "",
                        true, "moecheck-aiter-asm"},
               arena);
    csv_table_free(&table);
    return ok;
}

bool kernels_list(KernelList *list, Arena *arena, Error *error) {
    *list = (KernelList){0};
    if (!add_built_in(list, arena, error) || !add_adapters(list, arena, error))
        return false;
    list->names = ARENA_NEW(arena, const char *, list->count + 1);
    if (arena->failed)
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < list->count; i++)
        list->names[i] = list->kernels[i].name;
    return true;
}

bool kernel_is_default(const char *name) {
    return strncmp(name, "broken-", strlen("broken-")) != 0;
}

bool formats_may_suit(const char *formats, const Spec *spec) {
    char wanted[64] = "reduce";
    if (spec->reduce == REDUCE_NONE)
        snprintf(wanted, sizeof wanted, "%s/%s", spec->weights->name,
                 spec->activations == ACTIVATIONS_AUTO ? "" : spec->activations->name);
    return !*formats || strstr(formats, wanted);
}
