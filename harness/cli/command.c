#include "harness/cli/command.h"

#include "base/names.h"
#include "harness/cli/console.h"

#include <string.h>

enum { MOST_COMMANDS = 32, FLAG_COLUMN = 26 };

static void print_overview(FILE *stream) {
    fputs("moecheck judges quantised mixture-of-experts kernels against a CPU reference.\n\n"
          "Usage: moecheck COMMAND [ARGUMENT...]\n\nCommands:\n",
          stream);
    for (const Command *const *command = COMMANDS; *command; command++)
        fprintf(stream, "  %-12s %s\n", (*command)->name, (*command)->summary);
    fputs("\nStart with `moecheck run`. `moecheck COMMAND --help` shows a command's flags and an example.\n"
          "Exit status: 0 passed, 1 a failure or regression, 2 bad usage or input, 3 no verdict.\n",
          stream);
}

static void print_group(const FlagGroup *group) {
    if (group->flags && group->flags->name)
        printf("\n%s:\n", group->title);
    for (const Flag *flag = group->flags; flag && flag->name; flag++) {
        int width = printf("  --%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s%s\n", width < FLAG_COLUMN ? FLAG_COLUMN - width : 1, "", flag->help,
               flag->repeats ? " (repeatable)" : "");
    }
}

static void print_help(const Command *command, const FlagGroup *const *groups) {
    printf("Usage: moecheck %s %s\n\n%s.\n", command->name, command->usage, command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    for (; *groups; groups++)
        print_group(*groups);
    printf("\nExample:\n");
    for (const char *line = command->example; *line; line += *line == '\n') {
        int length = (int)strcspn(line, "\n");
        printf("  %.*s\n", length, line);
        line += length;
    }
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool asks_for_help(char *const *words) {
    for (; *words && strcmp(*words, "--") != 0; words++)
        if (is_help(*words))
            return true;
    return false;
}

static bool check_operands(const Command *command, const Args *args, Error *error) {
    if (args->operand_count < command->min_operands)
        return FAIL(error, "an argument is missing");
    if (command->max_operands != OPERANDS_UNLIMITED && args->operand_count > command->max_operands)
        return FAIL(error, "unexpected argument '%.200s'", args->operands[command->max_operands]);
    return true;
}

static int run_command(const Command *command, char *const *words, bool help) {
    const FlagGroup own = {"Flags", command->flags}, *groups[COMMAND_MAX_GROUPS + 2] = {&own};
    memcpy(groups + 1, command->groups, sizeof command->groups);
    if (help) {
        print_help(command, groups);
        return STATUS_OK;
    }
    Args args;
    Error error = {""};
    bool parsed = args_parse(&args, words, groups, &error) && check_operands(command, &args, &error);
    int status = parsed ? command->run(&args, &error) : STATUS_USAGE;
    args_free(&args);
    if (status != STATUS_OK && error.message[0])
        console_note("%s", error.message);
    if (!parsed)
        fprintf(stderr, "Usage: moecheck %s %s\nSee `moecheck %s --help`.\n", command->name, command->usage,
                command->name);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == STATUS_OK) {
        console_note("cannot write to standard output");
        status = STATUS_NO_VERDICT;
    }
    return command->exit_status ? command->exit_status(status, words) : status;
}

int command_dispatch(char *const *words) {
    if (!words[0]) {
        print_overview(stderr);
        return STATUS_USAGE;
    }
    if (strcmp(words[0], "--version") == 0) {
        puts("moecheck " MOECHECK_VERSION);
        return STATUS_OK;
    }
    bool help = is_help(words[0]) || strcmp(words[0], "help") == 0;
    if (help && !*++words) {
        print_overview(stdout);
        return STATUS_OK;
    }
    const char *names[MOST_COMMANDS + 1] = {0};
    for (int i = 0; i < MOST_COMMANDS && COMMANDS[i]; i++)
        names[i] = COMMANDS[i]->name;
    int index;
    Error error;
    if (!names_choose(names, "command", words[0], &index, &error)) {
        console_note("%s", error.message);
        return STATUS_USAGE;
    }
    return run_command(COMMANDS[index], words + 1, help || asks_for_help(words + 1));
}
