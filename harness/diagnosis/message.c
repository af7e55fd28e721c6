#include "harness/diagnosis/message.h"

#include "harness/diagnosis/values.h"

#include <limits.h>

enum { LISTED = 5 };

/* Ascending numbers as "1, 4-7 and 9", cut off after a few runs. */
typedef struct {
    int first[LISTED], last[LISTED], runs, members;
    bool more;
} Ranges;

static void ranges_add(Ranges *ranges, int number, bool joins_last) {
    ranges->members++;
    if (ranges->runs && joins_last && !ranges->more) {
        ranges->last[ranges->runs - 1] = number;
    } else if (ranges->runs < LISTED) {
        ranges->first[ranges->runs] = ranges->last[ranges->runs] = number;
        ranges->runs++;
    } else {
        ranges->more = true;
    }
}

static void ranges_add_number(Ranges *ranges, int number) {
    ranges_add(ranges, number, ranges->runs && ranges->last[ranges->runs - 1] == number - 1);
}

static void ranges_print(const Ranges *ranges, const char *noun, Text *text) {
    if (noun)
        text_printf(text, "%s%s ", noun, ranges->members > 1 ? "s" : "");
    for (int i = 0; i < ranges->runs; i++) {
        text_printf(text, "%s%d", !i ? "" : i + 1 < ranges->runs || ranges->more ? ", " : " and ", ranges->first[i]);
        if (ranges->last[i] > ranges->first[i])
            text_printf(text, "-%d", ranges->last[i]);
    }
    text_printf(text, "%s", ranges->more ? " and more" : "");
}

static int next_size(const CallRecord *calls, int call_count, int after) {
    int next = INT_MAX;
    for (int i = 0; i < call_count; i++)
        if (calls[i].batch.tokens > after)
            next = MIN(next, calls[i].batch.tokens);
    return next;
}

void describe_calls(const CallRecord *calls, int call_count, Text *text) {
    Ranges wrong_sizes = {0}, right_sizes = {0}, wrong_calls = {0};
    bool size_decides = true, last_was_wrong = false;
    for (int size = next_size(calls, call_count, 0); size < INT_MAX; size = next_size(calls, call_count, size)) {
        bool wrong = false, right = false;
        for (int i = 0; i < call_count; i++)
            if (calls[i].batch.tokens == size)
                *(calls[i].cause ? &wrong : &right) = true;
        ranges_add(wrong ? &wrong_sizes : &right_sizes, size, wrong == last_was_wrong);
        size_decides = size_decides && wrong != right;
        last_was_wrong = wrong;
    }
    text_printf(text, "batches of ");
    ranges_print(&wrong_sizes, NULL, text);
    text_printf(text, " token%s fail", wrong_sizes.members == 1 && wrong_sizes.first[0] == 1 ? "" : "s");
    if (!size_decides) {
        for (int i = 0; i < call_count; i++)
            if (calls[i].cause)
                ranges_add_number(&wrong_calls, calls[i].number);
        text_printf(text, " in ");
        ranges_print(&wrong_calls, "call", text);
        text_printf(text, ", but another call of the same size passes");
    } else if (right_sizes.members) {
        text_printf(text, ", but those of ");
        ranges_print(&right_sizes, NULL, text);
        text_printf(text, " pass");
    }
}

static bool is_judged(const Evidence *evidence, int token) {
    return !batch_is_padding(&evidence->record->batch, &evidence->record->layer, token);
}

/* The experts that have only wrong tokens, if together they have every wrong token. */
static Ranges guilty_experts(const Evidence *evidence) {
    const Layer *layer = evidence->call.layer;
    const int32_t *ids = evidence->call.local_ids;
    size_t top_k = (size_t)layer->top_k;
    int tokens = evidence->record->batch.tokens;
    Ranges guilty = {0};
    bool *cleared = ARENA_NEW(&evidence->inquiry->arena, bool, layer->experts);
    for (int token = 0; cleared && token < tokens; token++)
        if (!evidence_is_wrong(evidence, token) && is_judged(evidence, token))
            for (size_t route = token * top_k; route < (token + 1) * top_k; route++)
                if (ids[route] >= 0)
                    cleared[ids[route]] = true;
    for (int token = 0; cleared && token < tokens; token++) {
        bool covered = !evidence_is_wrong(evidence, token);
        for (size_t route = token * top_k; !covered && route < (token + 1) * top_k; route++)
            covered = ids[route] >= 0 && !cleared[ids[route]];
        if (!covered)
            return guilty;
    }
    for (int expert = 0; cleared && expert < layer->experts; expert++)
        if (evidence->call.expert_tokens[expert] && !cleared[expert])
            ranges_add_number(&guilty, layer->expert_offset + expert);
    return guilty;
}

static int routed_tokens(const Evidence *evidence) {
    int count = 0;
    for (int token = 0; token < evidence->record->batch.tokens; token++)
        count += fault_call_has_routes(&evidence->call, token) && is_judged(evidence, token);
    return count;
}

static void describe_tokens(const Evidence *evidence, Text *text) {
    if (evidence->wrong == evidence->judged || evidence->wrong == routed_tokens(evidence)) {
        text_printf(text, "every token%s is", evidence->wrong < evidence->judged ? " with an expert here" : "");
        return;
    }
    Ranges tokens = {0}, experts = guilty_experts(evidence);
    for (int token = 0; token < evidence->record->batch.tokens; token++)
        if (evidence_is_wrong(evidence, token))
            ranges_add_number(&tokens, token);
    text_printf(text, "%d of %d tokens (", evidence->wrong, evidence->judged);
    ranges_print(&tokens, NULL, text);
    /* With few tokens for each, some experts have only wrong ones by chance. */
    if (experts.members && !experts.more && 2 * experts.members <= evidence->wrong) {
        text_printf(text, "; those of ");
        ranges_print(&experts, "expert", text);
    }
    text_printf(text, ") %s", evidence->wrong == 1 ? "is" : "are");
}

/* Runs of 16 columns, as no tile is narrower. Clean runs mean something only where the others are dense with errors. */
static void describe_columns(const Evidence *evidence, Shape shape, Text *text) {
    enum { RUN = 16 };
    int hidden = evidence->right.hidden;
    Ranges columns = {0};
    for (int start = 0; start < hidden; start += RUN) {
        bool wrong = false;
        for (int sample = 0; sample < evidence->sampled_wrong && !wrong; sample++)
            for (int i = start; i < MIN(start + RUN, hidden); i++)
                wrong = wrong || evidence_is_outside(evidence, sample, i);
        for (int i = start; wrong && i < MIN(start + RUN, hidden); i++)
            ranges_add_number(&columns, i);
    }
    if (columns.members == hidden) {
        text_printf(text, " in all columns");
    } else if (4.0 * shape.elements >= (double)columns.members * evidence->sampled_wrong) {
        text_printf(text, ", but only in ");
        ranges_print(&columns, "column", text);
    } else {
        text_printf(text, " in scattered columns");
    }
}

void describe_errors(const Evidence *evidence, Text *text) {
    Shape shape = shape_of(evidence);
    if (shape.elements) {
        describe_tokens(evidence, text);
        text_printf(text, " wrong");
        describe_columns(evidence, shape, text);
    } else {
        text_printf(text, "each element is close enough, but together they drift");
    }
    text_printf(text, ", ");
    describe_values(evidence, shape, text);
    text_printf(text, " (call %d)", evidence->record->number);
}
