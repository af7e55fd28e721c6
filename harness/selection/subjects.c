#include "base/files.h"
#include "base/names.h"
#include "base/paths.h"
#include "harness/selection/selection.h"
#include "harness/subject/kernels.h"
#include "kernels/faults/fault.h"

#include <string.h>

enum { DEFAULT_TIMEOUT_SECONDS = 300, START_TIMEOUT_FACTOR = 10 };

const FlagGroup SUBJECT_FLAGS = {
    "Subject (what is judged)",
    (const Flag[]){
        {"kernel", "NAME", "a name from `moecheck list kernels`, or an adapter's FILE.py", true},
        {"device", "DEVICE", "for built-in kernels: auto (default), hip, cuda or host", true},
        {"subject", "COMMAND", "any shell command that speaks the protocol", true},
        {"wrap", "COMMAND", "start the subject through this: 'docker run -i IMAGE', 'ssh HOST', srun", false},
        {"fault", "FAULT", "give a built-in kernel a fault from `moecheck list faults`", false},
        {"emulate", "ARCH", "run the subject's AMD machine code on the CPU: gfx90a, gfx942, gfx950 or gfx1250", false},
        {"sanitize", NULL, "also look for reads past the end of an input; with --emulate, for races too", false},
        {"matrix-sums", "RULE", "with --emulate: exact (default), or published for gfx942's known truncation", false},
        {0},
    },
};

const FlagGroup TIMEOUT_FLAGS = {
    "Timeouts",
    (const Flag[]){
        {"timeout", "SECONDS", "for each request (default 300)", false},
        {"start-timeout", "SECONDS", "for starting, and the first call after a load (default 10 times that)", false},
        {0},
    },
};

bool select_timeouts(const Args *args, SubjectOptions *options, Error *error) {
    options->timeout = DEFAULT_TIMEOUT_SECONDS;
    if (!args_positive(args, "timeout", &options->timeout, error))
        return false;
    options->start_timeout = START_TIMEOUT_FACTOR * options->timeout;
    return args_positive(args, "start-timeout", &options->start_timeout, error);
}

typedef struct {
    SubjectSelection *selection;
    const Args *args;
    SubjectOptions common;
    const char *wrap, *fault; /* NULL if not given */
    bool devices[DEVICE_HOST + 1], devices_chosen;
    Text command, flags; /* of the choice being made */
} Selector;

static void append_word(Text *text, const char *word) {
    text_printf(text, "%s", text->length ? " " : "");
    text_append_shell_word(text, word ? word : "");
}

static void append_flag(Text *text, const char *flag, const char *value) {
    if (!value)
        return;
    append_word(text, flag);
    append_word(text, value);
}

/* Makes a choice of the selector's command and flags, unless it has been made already. */
static bool add_choice(Selector *selector, SubjectChoice choice, Error *error) {
    SubjectSelection *selection = selector->selection;
    append_flag(&selector->flags, "--wrap", selector->wrap);
    const Emulation *emulation = &selector->common.emulation;
    append_flag(&selector->flags, "--emulate", emulation->arch);
    append_flag(&selector->flags, "--matrix-sums", emulation->published_sums ? "published" : NULL);
    text_printf(&selector->flags, "%s", emulation->sanitize ? " --sanitize" : "");
    choice.flags = arena_strdup(&selection->arena, text_string(&selector->flags));
    choice.options = selector->common;
    choice.options.command = arena_strdup(&selection->arena, text_string(&selector->command));
    SubjectChoice *choices = arena_grow(&selection->arena, selection->choices, selection->count, sizeof choice);
    bool ok = !selection->arena.failed && !selector->flags.failed && !selector->command.failed;
    text_free(&selector->flags);
    text_free(&selector->command);
    if (!ok)
        return FAIL_NO_MEMORY(error);
    selection->choices = choices;
    for (size_t i = 0; i < selection->count; i++)
        if (strcmp(choices[i].flags, choice.flags) == 0)
            return true;
    choices[selection->count++] = choice;
    return true;
}

static bool add_command(Selector *selector, const char *command, Error *error) {
    if (!command[strspn(command, " \t")])
        return FAIL(error, "--subject is empty");
    text_printf(&selector->command, "%s%s%s", selector->wrap ? selector->wrap : "", selector->wrap ? " " : "", command);
    append_flag(&selector->flags, "--subject", command);
    return add_choice(selector, (SubjectChoice){.formats = ""}, error);
}

static bool add_adapter(Selector *selector, const char *name, Error *error) {
    append_word(&selector->command, paths_program(&selector->selection->arena, "moecheck-adapter"));
    append_word(&selector->command, name);
    if (selector->wrap)
        text_printf(&selector->command, " %s", selector->wrap);
    append_flag(&selector->flags, "--kernel", name);
    return add_choice(selector, (SubjectChoice){.kernel = name, .formats = ""}, error);
}

static void append_program(Selector *selector, const char *program) {
    if (program && !selector->wrap && !path_exists(program))
        selector->selection->note = arena_printf(
            &selector->selection->arena, "this build lacks %s; see `moecheck list devices`", path_name(program));
    text_printf(&selector->command, "%s", selector->wrap ? selector->wrap : "");
    append_word(&selector->command, program);
}

static bool add_program(Selector *selector, const Kernel *kernel, Error *error) {
    append_program(selector, paths_program(&selector->selection->arena, kernel->program));
    append_flag(&selector->flags, "--kernel", kernel->name);
    return add_choice(selector, (SubjectChoice){.kernel = kernel->name, .formats = ""}, error);
}

static bool choose_emulation(Selector *selector, Error *error) {
    static const char *const RULES[] = {"exact", "published", NULL};
    const Args *args = selector->args;
    int arch = -1, published = 0;
    if (!args_choice(args, "emulate", EMULATED_ARCHS, &arch, error) ||
        !args_choice(args, "matrix-sums", RULES, &published, error))
        return false;
    selector->common.emulation.sanitize = args_has(args, "sanitize");
    if (arch < 0)
        return !args_has(args, "matrix-sums") || FAIL(error, "--matrix-sums needs --emulate gfx942");
    if (published && strcmp(EMULATED_ARCHS[arch], "gfx942") != 0)
        return FAIL(error, "--matrix-sums: a rule is published only for gfx942");
    if (selector->fault)
        return FAIL(error, "--fault runs no machine code; leave out --emulate");
    selector->common.emulation = (Emulation){EMULATED_ARCHS[arch], args_has(args, "sanitize"), published};
    return emulation_is_built(error);
}

static bool choose_devices(Selector *selector, Error *error) {
    bool *devices = selector->devices;
    const char *typed;
    for (int at = 0, device; (typed = args_next(selector->args, "device", &at));) {
        if (!names_choose(DEVICE_NAMES, "device", typed, &device, error))
            return false;
        devices[device] = true;
    }
    bool automatic = devices[DEVICE_AUTO] || !args_has(selector->args, "device");
    if (selector->fault && (devices[DEVICE_HIP] || devices[DEVICE_CUDA]))
        return FAIL(error, "--fault runs on the CPU; leave out --device");
    if (selector->common.emulation.arch) {
        devices[DEVICE_HIP] = selector->devices_chosen = true;
        return (!devices[DEVICE_CUDA] && !devices[DEVICE_HOST]) ||
               FAIL(error, "--emulate runs the hip build; leave out --device");
    }
    if (automatic && selector->wrap && !selector->fault)
        return FAIL(error, "--wrap with a built-in kernel needs --device, since the device is not this machine's");
    if (automatic)
        devices[selector->fault ? DEVICE_HOST : device_best()] = true;
    if (automatic && !selector->fault && devices[DEVICE_HOST])
        selector->selection->note =
            "no usable GPU, so the built-in kernels run as host code; --emulate gfx950 runs their AMD machine code";
    selector->devices_chosen = true;
    return true;
}

static bool add_built_in(Selector *selector, const Kernel *kernel, Error *error) {
    if (!selector->devices_chosen && !choose_devices(selector, error))
        return false;
    Arena *arena = &selector->selection->arena;
    for (Device device = DEVICE_HIP; device <= DEVICE_HOST; device++) {
        if (!selector->devices[device])
            continue;
        const char *program = selector->fault ? paths_program(arena, "moecheck-faulty") : device_program(arena, device);
        append_program(selector, program);
        append_word(&selector->command, kernel->name);
        if (selector->fault)
            append_word(&selector->command, selector->fault);
        append_flag(&selector->flags, "--kernel", kernel->name);
        append_flag(&selector->flags, "--device",
                    selector->fault || selector->common.emulation.arch ? NULL : DEVICE_NAMES[device]);
        append_flag(&selector->flags, "--fault", selector->fault);
        SubjectChoice choice = {.kernel = kernel->name, .built_in = true, .formats = kernel->formats};
        if (!add_choice(selector, choice, error))
            return false;
    }
    return true;
}

static bool add_named(Selector *selector, const KernelList *list, const char *name, Error *error) {
    size_t length = strlen(name);
    if (length > 3 && strcmp(name + length - 3, ".py") == 0)
        return (path_exists(name) || selector->wrap || FAIL(error, "--kernel: there is no file %s", name)) &&
               add_adapter(selector, name, error);
    int index;
    if (!names_choose(list->names, "kernel", name, &index, error))
        return false;
    const Kernel *kernel = &list->kernels[index];
    if (kernel->program)
        return add_program(selector, kernel, error);
    return kernel->adapter ? add_adapter(selector, kernel->name, error) : add_built_in(selector, kernel, error);
}

static bool is_wanted(const Kernel *kernel, const SpecList *cases) {
    if (!cases)
        return kernel_is_default(kernel->name);
    for (size_t i = 0; i < cases->count; i++) {
        const Spec *spec = &cases->specs[i];
        if (*spec->kernel ? names_equal(spec->kernel, kernel->name)
                          : kernel_is_default(kernel->name) && formats_may_suit(kernel->formats, spec))
            return true;
    }
    return false;
}

static bool add_defaults(Selector *selector, const KernelList *list, const SpecList *cases, Error *error) {
    for (size_t i = 0; i < list->count; i++)
        if (!list->kernels[i].adapter && is_wanted(&list->kernels[i], cases) &&
            !add_built_in(selector, &list->kernels[i], error))
            return false;
    /* One kernel must be there to record that the cases are unsupported. */
    return selector->selection->count || add_built_in(selector, &list->kernels[0], error);
}

static bool check_tied_kernels(const KernelList *list, const SpecList *cases, Error *error) {
    for (size_t i = 0; cases && i < cases->count; i++) {
        const Spec *spec = &cases->specs[i];
        int index = 0;
        if (*spec->kernel && !names_choose(list->names, "kernel", spec->kernel, &index, error))
            return FAIL_WITHIN(error, "case '%s'", spec->name);
        if (list->kernels[index].adapter)
            return FAIL(error, "case '%s': its kernel must be a built-in one, not %s", spec->name, spec->kernel);
    }
    return true;
}

static bool add_kernels(Selector *selector, const SpecList *cases, Error *error) {
    KernelList list;
    if (!kernels_list(&list, &selector->selection->arena, error) || !check_tied_kernels(&list, cases, error))
        return false;
    if (selector->selection->by_default)
        return add_defaults(selector, &list, cases, error);
    const char *name;
    for (int at = 0; (name = args_next(selector->args, "kernel", &at));)
        if (!add_named(selector, &list, name, error))
            return false;
    return true;
}

bool select_subjects_for(const Args *args, const SpecList *cases, SubjectSelection *selection, Error *error) {
    *selection = (SubjectSelection){.by_default = !args_has(args, "kernel") && !args_has(args, "subject")};
    Selector selector = {selection, args, .wrap = args_text(args, "wrap"), .fault = args_text(args, "fault")};
    if (selector.wrap && !*selector.wrap) /* an unset shell variable must not mean "judge this machine" */
        return FAIL(error, "--wrap is empty");
    if (selector.fault && !fault_parse(&(Fault){0}, selector.fault, error))
        return FAIL_WITHIN(error, "--fault");
    if (!select_timeouts(args, &selector.common, error) || !choose_emulation(&selector, error))
        return false;
    if ((selection->by_default || args_has(args, "kernel")) && !add_kernels(&selector, cases, error))
        return false;
    const char *command;
    for (int at = 0; (command = args_next(args, "subject", &at));)
        if (!add_command(&selector, command, error))
            return false;
    if (selector.fault && (selection->by_default || !selector.devices_chosen))
        return FAIL(error, "--fault needs --kernel with the name of a built-in kernel");
    if (args_has(args, "device") && !selector.devices_chosen)
        return FAIL(error, "--device applies only to built-in kernels; any other subject chooses its own device");
    return true;
}

bool select_subjects(const Args *args, SubjectSelection *selection, Error *error) {
    return select_subjects_for(args, NULL, selection, error);
}

bool select_one_subject(const Args *args, SubjectSelection *selection, Error *error) {
    return select_subjects(args, selection, error) && ((!selection->by_default && selection->count == 1) ||
                                                       FAIL(error, "name one subject, with --kernel or --subject"));
}

void subject_selection_free(SubjectSelection *selection) {
    arena_free(&selection->arena);
    *selection = (SubjectSelection){0};
}
