#include "reports/render/row_words.h"

#include "reports/store/spec_text.h"

#include <string.h>

void describe_subject(const ResultRow *row, Text *text) {
    text_printf(text, "%s on %s", row->kernel, row->arch);
    if (*row->label)
        text_printf(text, " (%s)", row->label);
}

void describe_case(const ResultRow *row, Text *text) {
    long tokens = spec_text_number(row->spec, "tokens");
    text_printf(text, "%s", *row->case_name ? row->case_name : row->spec);
    if (tokens)
        text_printf(text, ", %ld token%s", tokens, plural((size_t)tokens));
    if (*row->data)
        text_printf(text, ", %s data", row->data);
    if (row->rank > 0)
        text_printf(text, ", rank %d", row->rank);
    for (const char *option = row->spec; *row->case_name && (option = strstr(option, ",opt."));) {
        size_t length = strcspn(++option, ",");
        text_printf(text, ", %.*s", (int)length, option);
    }
}

void describe_outcome(const ResultRow *row, Text *text) {
    text_printf(text, "%s", row->cause != CAUSE_NONE ? CAUSE_NAMES[row->cause] : VERDICT_NAMES[row->verdict]);
    if (*row->diagnosis)
        text_printf(text, " (%s)", row->diagnosis);
    if (*row->message)
        text_printf(text, ": %s", row->message);
}

static void append_flag(Text *text, const char *flag, const char *value) {
    if (*value) {
        text_printf(text, " %s ", flag);
        text_append_shell_word(text, value);
    }
}

void describe_replay_prefix(RunRow run, Text *text) {
    const ResultRow *row = run.row;
    if (run.folder->is_plan) {
        text_printf(text, "moecheck plan");
        append_flag(text, "--arch", row->arch);
        append_flag(text, "--backend", row->label);
    } else {
        const char *subject = environment_get(&run.folder->environment, row->kernel, row->arch, ENV_SUBJECT);
        text_printf(text, "moecheck run%s%s", *subject ? " " : "", subject);
        append_flag(text, "--kernel", *subject ? "" : row->kernel);
        append_flag(text, "--recipe", run_folder_fact(run.folder, ENV_RECIPE));
    }
    text_printf(text, " --case ");
}

void describe_replay(RunRow run, Text *text) {
    describe_replay_prefix(run, text);
    text_append_shell_word(text, run.row->spec);
}

void document_row(Document *document, RunRow run, const char *note) {
    Text title = {0}, detail = {0}, command = {0};
    describe_subject(run.row, &title);
    text_printf(&title, ": ");
    describe_case(run.row, &title);
    text_printf(&detail, "%s", note);
    if (run.row->verdict == VERDICT_FAIL) {
        text_printf(&detail, "%s", *note ? "; " : "");
        describe_outcome(run.row, &detail);
    }
    if (run.folder)
        describe_replay(run, &command);
    document_item(document, text_string(&title), text_string(&detail), text_string(&command));
    text_free(&title);
    text_free(&detail);
    text_free(&command);
}

void document_objection(Document *document, const Objection *objection) {
    const ResultRow *row = objection->example.row;
    Text detail = {0}, command = {0};
    if (row) {
        describe_subject(row, &detail);
        text_printf(&detail, ": ");
        describe_case(row, &detail);
        text_printf(&detail, ": ");
        describe_outcome(row, &detail);
        describe_replay(objection->example, &command);
    }
    document_item(document, objection->clause, text_string(&detail), text_string(&command));
    text_free(&detail);
    text_free(&command);
}
