#include "base/names.h"
#include "cases/models.h"
#include "cases/spec/spec_keys.h"
#include "cases/suites.h"
#include "harness/cli/command.h"
#include "harness/selection/aiter_suites.h"
#include "harness/selection/selection.h"
#include "harness/subject/kernels.h"
#include "kernels/faults/fault.h"
#include "kernels/layouts/layout.h"
#include "kernels/layouts/sorting.h"
#include "planner/rules.h"

static void show(const char *name, const char *description) {
    printf("%-26s  ", name);
    put_printable(description, stdout);
    putchar('\n');
}

static bool list_kernels(Arena *arena, Error *error) {
    KernelList list;
    if (!kernels_list(&list, arena, error))
        return false;
    for (size_t i = 0; i < list.count; i++) {
        const Kernel *kernel = &list.kernels[i];
        const char *description =
            arena_printf(arena, "%s: %s", kernel->adapter ? "adapter" : "built in", kernel->description);
        if (!description)
            return FAIL_NO_MEMORY(error);
        show(kernel->name, description);
    }
    return true;
}

static bool list_devices(Arena *arena, Error *error) {
    (void)arena;
    for (Device device = DEVICE_HIP; device <= DEVICE_HOST; device++) {
        device_probe(device, error);
        show(DEVICE_NAMES[device], error->message);
    }
    return true;
}

static bool list_suites(Arena *arena, Error *error) {
    const KeyValue *suites = suites_list(arena, error);
    for (const KeyValue *suite = suites; suite && suite->key; suite++)
        show(suite->key, suite->value);
    for (const KeyValue *suite = AITER_SUITES; suite->key; suite++)
        show(suite->key, suite->value);
    return suites != NULL;
}

static bool list_models(Arena *arena, Error *error) {
    (void)arena, (void)error;
    for (const Model *model = MODELS; model->name; model++) {
        Text description = {0};
        model_describe(model, &description);
        show(model->name, text_string(&description));
        text_free(&description);
    }
    return true;
}

static bool list_layouts(Arena *arena, Error *error) {
    (void)arena, (void)error;
    for (Layout layout = 0; layout < LAYOUT_COUNT; layout++)
        show(layout_name(layout), layout_description(layout));
    show(SORTING_NAME, SORTING_DESCRIPTION);
    return true;
}

static bool list_backends(Arena *arena, Error *error) {
    (void)arena;
    return rules_list_backends(show, error);
}

static bool list_faults(Arena *arena, Error *error) {
    (void)arena, (void)error;
    for (const FaultClass *const *kind = FAULT_CLASSES; *kind; kind++) {
        Text description = {0};
        text_printf(&description, "%s", (*kind)->description);
        fault_list_keys(*kind, &description);
        show((*kind)->name, text_string(&description));
        text_free(&description);
    }
    return true;
}

static void show_format(const Format *format) {
    Text text = {0};
    text_printf(&text, "%s", ELEMENTS[format->code].name);
    if (format_is_scaled(format))
        text_printf(&text, ", with a %sscale%s for each ", format->scaling == SCALING_STATIC ? "static " : "",
                    format->has_zeros ? " and a zero point" : "");
    if (format->block)
        text_printf(&text, "block of %dx%d", format->block_rows, format->block);
    else if (format_is_scaled(format))
        text_printf(&text, format->block_rows == 1 ? "row" : "tensor");
    text_printf(&text, "%s", format->has_tensor_scale ? ", and one for the tensor" : "");
    show(format->name, format == ACTIVATIONS_AUTO ? "whichever the kernel says that it used" : text_string(&text));
    text_free(&text);
}

static bool list_weights(Arena *arena, Error *error) {
    (void)arena, (void)error;
    for (const Format *format = WEIGHT_FORMATS; format->name; format++)
        show_format(format);
    return true;
}

static bool list_activations(Arena *arena, Error *error) {
    (void)arena, (void)error;
    for (const Format *format = ACTIVATION_FORMATS; format->name; format++)
        show_format(format);
    return true;
}

static bool list_glus(Arena *arena, Error *error) {
    (void)arena, (void)error;
    for (const Glu *glu = GLUS; glu->name; glu++)
        show(glu->name, glu->formula);
    return true;
}

/* One a line, as --case takes it. */
static bool list_cases(const Args *args, Error *error) {
    SpecList cases = {0};
    bool ok = select_cases(args, NULL, &cases, error);
    for (const Spec *spec = cases.specs; ok && spec < cases.specs + cases.count; spec++) {
        const KeyValue more[] = {{"name", spec->name}, {"kernel", spec->kernel}, {"expect", spec->expect}};
        Text text = {0};
        for (size_t i = 0; i < sizeof more / sizeof *more; i++)
            if (*more[i].value) {
                text_printf(&text, "%s=", more[i].key);
                spec_append_escaped(&text, more[i].value);
                text_printf(&text, ",");
            }
        spec_format(spec, &text);
        ok = !text.failed || FAIL_NO_MEMORY(error);
        puts(text_string(&text));
        text_free(&text);
    }
    spec_list_free(&cases);
    return ok;
}

static int list(const Args *args, Error *error) {
    static const char *const names[] = {"kernels", "devices", "suites",      "models", "layouts", "backends",
                                        "faults",  "weights", "activations", "glus",   "cases",   NULL};
    static bool (*const listers[])(Arena *, Error *) = {list_kernels,     list_devices,  list_suites, list_models,
                                                        list_layouts,     list_backends, list_faults, list_weights,
                                                        list_activations, list_glus};
    Arena arena = {0};
    int index;
    bool ok = names_choose(names, "list", args->operands[0], &index, error) &&
              (names[index + 1] ? listers[index](&arena, error) : list_cases(args, error));
    arena_free(&arena);
    return ok ? STATUS_OK : STATUS_USAGE;
}

const Command COMMAND_LIST = {
    .name = "list",
    .summary = "Show the names that other commands accept",
    .usage = "kernels|devices|suites|models|layouts|backends|faults|weights|activations|glus|cases",
    .details = "`cases` takes the flags below, and writes the cases that they name, one a line.",
    .groups = {&CASES_FLAGS},
    .example = "moecheck list kernels",
    .min_operands = 1,
    .max_operands = 1,
    .run = list,
};
