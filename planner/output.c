#include "planner/output.h"

#include <string.h>

const char *const PLAN_COLUMNS[] = {"spec",
                                    "arch",
                                    "backend",
                                    "padded_hidden",
                                    "padded_intermediate",
                                    "verdict",
                                    "cause",
                                    "message",
                                    "cure",
                                    "rejected",
                                    "case",
                                    "model",
                                    "rules",
                                    "forced",
                                    "hidden",
                                    "intermediate",
                                    "hidden_pad",
                                    "intermediate_pad",
                                    "weight_bytes",
                                    "padding_bytes",
                                    "format",
                                    NULL};

static bool is_new_cure(const Plan *plan, int index) {
    for (int i = 0; i < index; i++)
        if (strcmp(plan->findings[i].cure, plan->findings[index].cure) == 0)
            return false;
    return true;
}

static const char *finding_kind(const Finding *finding) {
    return finding->cause == CAUSE_NONE ? "warning" : CAUSE_NAMES[finding->cause];
}

static void put_findings(const Plan *plan, CsvWriter *writer) {
    Text messages = {0}, cures = {0};
    if (plan->verdict == VERDICT_UNSUPPORTED)
        text_printf(&messages, "no backend applies");
    for (int i = 0; i < plan->finding_count; i++) {
        const Finding *finding = &plan->findings[i];
        text_printf(&messages, "%s%s%s", i ? "; " : "", finding->cause == CAUSE_NONE ? "warning: " : "",
                    finding->message);
        if (is_new_cure(plan, i))
            text_printf(&cures, "%s%s", i ? "; " : "", finding->cure);
    }
    csv_put_text(writer, text_string(&messages));
    csv_put_text(writer, text_string(&cures));
    writer->pending.failed |= messages.failed || cures.failed;
    text_free(&messages);
    text_free(&cures);
}

static void put_integer_if(CsvWriter *writer, bool known, int64_t value) {
    if (known)
        csv_put_integer(writer, value);
    else
        csv_put_text(writer, "");
}

void plan_put_row(const Plan *plan, const char *spec_text, const char *rules, const char *forced, CsvWriter *writer) {
    bool chosen = plan->verdict != VERDICT_UNSUPPORTED;
    csv_put_text(writer, spec_text);
    csv_put_text(writer, plan->arch);
    csv_put_text(writer, plan->backend);
    put_integer_if(writer, chosen, plan->padded_hidden);
    put_integer_if(writer, chosen, plan->padded_intermediate);
    csv_put_text(writer, VERDICT_NAMES[plan->verdict]);
    csv_put_text(writer, CAUSE_NAMES[plan->cause]);
    put_findings(plan, writer);
    csv_put_text(writer, plan->rejected);
    csv_put_text(writer, plan->spec->name);
    csv_put_text(writer, plan->spec->model);
    csv_put_text(writer, rules);
    csv_put_text(writer, forced ? forced : "");
    csv_put_integer(writer, plan->spec->hidden);
    put_integer_if(writer, chosen, plan->loaded_intermediate);
    put_integer_if(writer, plan->takes_pads, plan->hidden_pad);
    put_integer_if(writer, plan->takes_pads, plan->intermediate_pad);
    put_integer_if(writer, chosen, plan->weight_bytes);
    put_integer_if(writer, chosen, plan->padding_bytes);
    csv_put_integer(writer, REPORT_FORMAT_VERSION);
    csv_end_row(writer);
}

static void print_sizes(const Plan *plan, FILE *stream) {
    fprintf(stream, "%s at %dx%d", plan->backend, plan->padded_hidden, plan->padded_intermediate);
    if (plan->padded_hidden != plan->spec->hidden || plan->padded_intermediate != plan->loaded_intermediate)
        fprintf(stream, " from %dx%d", plan->spec->hidden, plan->loaded_intermediate);
    if (plan->padding_bytes > 0)
        fprintf(stream, "; padding adds %.1f%%, %.1f MiB a layer",
                100.0 * (double)plan->padding_bytes / (double)(plan->weight_bytes - plan->padding_bytes),
                (double)plan->padding_bytes / (1 << 20));
}

void plan_print(const Plan *plan, bool why, FILE *stream) {
    bool chosen = plan->verdict != VERDICT_UNSUPPORTED;
    fprintf(stream, "%-11s %-7s ", VERDICT_NAMES[plan->verdict], plan->arch);
    put_printable(plan->spec->name, stream);
    fputs(chosen ? ": " : ": no backend applies", stream);
    if (chosen)
        print_sizes(plan, stream);
    fputc('\n', stream);
    for (int i = 0; i < plan->finding_count; i++)
        fprintf(stream, "    %s: %s\n", finding_kind(&plan->findings[i]), plan->findings[i].message);
    for (int i = 0; i < plan->finding_count; i++)
        if (is_new_cure(plan, i))
            fprintf(stream, "    cure: %s\n", plan->findings[i].cure);
    if (why && *plan->rejected) {
        fputs("    not chosen: ", stream);
        put_printable(plan->rejected, stream);
        fputc('\n', stream);
    }
}
