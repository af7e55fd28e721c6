#include "reports/render/page_data.h"

#include "base/numeric.h"
#include "reports/render/row_words.h"
#include "reports/store/row_columns.h"

#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_MISMATCHES = 8 };

typedef struct {
    Text *json;
    Text texts, scratch;
    KeyIndex known_texts;
    size_t text_count;
} Encoder;

/* A < could end the script element, or start a comment that hides its end. */
static void append_json_string(Text *json, const char *text) {
    char *printable = strdup(text);
    if (printable)
        make_printable(printable);
    json_t *string = json_string(printable);
    char *quoted = json_dumps(string, JSON_ENCODE_ANY);
    json->failed |= !quoted;
    for (const char *rest = quoted ? quoted : ""; *rest;) {
        size_t plain = strcspn(rest, "<");
        text_append(json, rest, plain);
        rest += plain;
        if (*rest) {
            text_printf(json, "\\u003c");
            rest++;
        }
    }
    free(quoted);
    json_decref(string);
    free(printable);
}

/* Each put_ function, and each opening bracket, first adds the comma that its place calls for. */
static void put_raw(Encoder *encoder, const char *text) {
    Text *json = encoder->json;
    if (json->length && !strchr("[:", json->data[json->length - 1]))
        text_append(json, ",", 1);
    text_append(json, text, strlen(text));
}

static void close_list(Encoder *encoder) {
    text_append(encoder->json, "]", 1);
}

static void put_integer(Encoder *encoder, int64_t value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%lld", (long long)value);
    put_raw(encoder, digits);
}

/* JSON has no infinity, but a number too large for a double is read as one. */
static void put_number(Encoder *encoder, double value) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.*g", FIGURE_DIGITS, value);
    put_raw(encoder, isnan(value) ? "null" : isfinite(value) ? digits : value > 0 ? "1e999" : "-1e999");
}

static void put_text(Encoder *encoder, const char *text) {
    size_t position = key_index_add(&encoder->known_texts, text, encoder->text_count);
    if (position == encoder->text_count) {
        text_printf(&encoder->texts, "%s", encoder->text_count++ ? ",\n" : "");
        append_json_string(&encoder->texts, text);
    }
    put_integer(encoder, (int64_t)position);
}

static void put_scratch(Encoder *encoder) {
    put_text(encoder, text_string(&encoder->scratch));
    encoder->scratch.length = 0;
}

static void put_evidence(Encoder *encoder, const ResultRow *row) {
    put_raw(encoder, "[");
    if (row->heat_map) {
        put_integer(encoder, row->heat_map->tokens);
        put_integer(encoder, row->heat_map->hidden);
        heat_map_format(row->heat_map, &encoder->scratch);
        put_scratch(encoder);
    }
    close_list(encoder);
    put_raw(encoder, "[");
    for (int i = 0; i < MIN(row->mismatch_count, MOST_MISMATCHES); i++) {
        const Mismatch *element = &row->mismatches[i];
        put_raw(encoder, "[");
        put_integer(encoder, element->call);
        put_integer(encoder, element->token);
        put_integer(encoder, element->column);
        put_number(encoder, element->got);
        put_number(encoder, element->expected);
        put_number(encoder, element->lo);
        put_number(encoder, element->hi);
        close_list(encoder);
    }
    close_list(encoder);
}

/* In the order of readRow in page/data.js. */
static void put_row(Encoder *encoder, const MergedRow *merged_row, const RunSet *set) {
    const ResultRow *row = merged_row->run.row;
    const char *const texts[] = {row->kernel,
                                 row->arch,
                                 row->label,
                                 merged_row->model,
                                 row->case_name,
                                 row->data,
                                 row->spec,
                                 VERDICT_NAMES[row->verdict],
                                 CAUSE_NAMES[row->cause],
                                 row->diagnosis,
                                 row->message,
                                 row->recipe,
                                 row->dispatch,
                                 row->activations,
                                 BASIS_NAMES[row->basis],
                                 row->findings,
                                 row->left_out};
    const double figures[] = {row->rms_error, row->max_error, row->envelope, row->gain, row->total_error, row->seconds};
    put_raw(encoder, "\n[");
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        put_text(encoder, texts[i]);
    describe_replay_prefix(merged_row->run, &encoder->scratch);
    put_scratch(encoder);
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        put_number(encoder, figures[i]);
    put_integer(encoder, row->elements);
    put_integer(encoder, row->outside);
    put_integer(encoder, merged_row->run.folder - set->folders);
    put_integer(encoder, merged_row->superseded);
    if (row->heat_map || row->mismatch_count)
        put_evidence(encoder, row);
    close_list(encoder);
}

static void put_run(Encoder *encoder, const RunFolder *folder) {
    put_raw(encoder, "\n[");
    put_text(encoder, folder->path);
    for (size_t i = 0; i < folder->environment.count; i++) {
        const EnvEntry *entry = &folder->environment.entries[i];
        put_raw(encoder, "[");
        put_text(encoder, entry->kernel);
        put_text(encoder, entry->arch);
        put_text(encoder, entry->key);
        put_text(encoder, entry->value);
        close_list(encoder);
    }
    close_list(encoder);
}

void page_data_append(const Merged *merged, Text *json) {
    const RunSet *set = merged->set;
    Encoder encoder = {.json = json};
    text_printf(json, "{\"version\":\"" MOECHECK_VERSION "\",\"gaps\":[");
    for (size_t i = 0; i < set->gap_count; i++)
        put_text(&encoder, set->gaps[i]);
    text_printf(json, "],\"runs\":[");
    for (size_t i = 0; i < set->count; i++)
        put_run(&encoder, &set->folders[i]);
    text_printf(json, "],\"rows\":[");
    for (size_t i = 0; i < merged->count; i++)
        put_row(&encoder, &merged->rows[i], set);
    text_printf(json, "],\"texts\":[");
    text_append(json, text_string(&encoder.texts), encoder.texts.length);
    text_printf(json, "]}");
    json->failed |= encoder.texts.failed || encoder.scratch.failed || encoder.known_texts.failed;
    text_free(&encoder.texts);
    text_free(&encoder.scratch);
    key_index_free(&encoder.known_texts);
}
