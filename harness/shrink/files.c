#include "harness/shrink/files.h"

#include "base/files.h"
#include "base/paths.h"
#include "harness/protocol/requests.h"
#include "ref/moe/reference.h"

#include <unistd.h>

static const char SCRIPT[] = "reproduce.py";
enum { SCRIPT_BYTES = 1 << 16 };

/* Both free what they are given. */
static bool save_text(const char *folder, const char *name, Text *text, Arena *arena, Error *error) {
    const char *path = path_join(arena, folder, name);
    bool ok = path && !text->failed ? file_write(path, text_string(text), text->length, error) : FAIL_NO_MEMORY(error);
    text_free(text);
    return ok;
}

static bool save_message(const char *path, Message *message, Error *error) {
    bool ok = path ? message_save(message, path, error) : FAIL_NO_MEMORY(error);
    message_free(message);
    return ok;
}

static const char *call_path(const char *folder, int call, Arena *arena) {
    return path_join(arena, folder, arena_printf(arena, "call-%d.safetensors", call));
}

/* Of the repeats of the last batch, the one that failed. */
static const CallRecord *find_record(const Spec *spec, const Trial *trial, int call) {
    const CallRecord *found = NULL;
    for (const CallRecord *record = trial->calls; record && record < trial->calls + trial->call_count; record++)
        if (record->number == call || (call == spec->call_count && record->number > call && !record->further))
            found = record;
    return found;
}

static bool add_outputs(Message *message, const CallRecord *record, Arena *arena, Error *error) {
    Envelope envelope;
    if (!envelope_allocate(&envelope, record->batch.tokens, &record->layer, arena, error) ||
        !reference_evaluate(&record->layer, &record->batch, &record->recipe, &envelope, error))
        return false;
    size_t tokens = (size_t)envelope.tokens, hidden = (size_t)envelope.hidden;
    message_add(message, (Tensor){"y_got", element_dtype(envelope.dtype), 2, {tokens, hidden}, .data = record->y});
    message_add(message, (Tensor){"y", DTYPE_F64, 2, {tokens, hidden}, .data = envelope.y});
    message_add(message, (Tensor){"y_lo", DTYPE_F32, 2, {tokens, hidden}, .data = envelope.lo});
    message_add(message, (Tensor){"y_hi", DTYPE_F32, 2, {tokens, hidden}, .data = envelope.hi});
    return true;
}

/* A call that crashed has inputs but no outputs. */
static bool save_call(const char *folder, const Workload *workload, int call, const Batch *batch,
                      const CallRecord *record, Arena *arena, Error *error) {
    Message message = {0};
    request_run(&message, &workload->layer, batch, NULL);
    if (!record || add_outputs(&message, record, arena, error))
        return save_message(call_path(folder, call, arena), &message, error);
    message_free(&message);
    return false;
}

static bool save_calls(const char *folder, const Workload *workload, const Trial *trial, Arena *arena, Error *error) {
    int call = 0;
    bool ok = true;
    for (Batch batch; ok && call <= workload->spec.call_count; call++) {
        const CallRecord *record = find_record(&workload->spec, trial, call);
        ok = (record || workload_batch(workload, call, &batch, NULL, arena, error)) &&
             save_call(folder, workload, call, record ? &record->batch : &batch, record, arena, error);
    }
    for (const CallRecord *record = trial->calls; ok && record && record < trial->calls + trial->call_count; record++)
        ok = !record->further || save_call(folder, workload, call++, &record->batch, record, arena, error);
    if (ok && trial->unanswered.tokens)
        ok = save_call(folder, workload, call++, &trial->unanswered, NULL, arena, error);
    /* The script would take an earlier, longer sequence's calls for this one's. */
    for (const char *stale; ok && (stale = call_path(folder, call, arena)) && unlink(stale) == 0;)
        call++;
    return ok;
}

static bool save_tensors(const char *folder, const Spec *spec, const Trial *trial, Arena *arena, Error *error) {
    Workload workload;
    if (!workload_open(&workload, spec, error))
        return false;
    Message load = {0};
    request_load(&load, &workload.layer, spec);
    bool ok = save_message(path_join(arena, folder, "layer.safetensors"), &load, error) &&
              save_calls(folder, &workload, trial, arena, error);
    workload_close(&workload);
    return ok;
}

static bool save_script(const char *folder, Arena *arena, Error *error) {
    Text script = {0};
    const char *source = path_join(arena, paths_data(arena, "shrink"), SCRIPT);
    if (source ? file_read(source, SCRIPT_BYTES, &script, error) : FAIL_NO_MEMORY(error))
        return save_text(folder, SCRIPT, &script, arena, error);
    text_free(&script);
    return false;
}

bool shrink_save(const char *folder, const Spec *spec, const Trial *trial, Error *error) {
    const ResultRow *row = &trial->row;
    Arena arena = {0};
    Text spec_text = {0}, failure = {0};
    spec_format(spec, &spec_text);
    text_printf(&spec_text, "\n");
    text_printf(&failure, "kernel: %s\narch: %s\nrecipe: %s\ndispatch: %s\ncause: %s\ndiagnosis: %s\n%s\n", row->kernel,
                row->arch, row->recipe, row->dispatch, CAUSE_NAMES[row->cause], row->diagnosis, row->message);
    bool ok = save_text(folder, "case.txt", &spec_text, &arena, error) &&
              save_text(folder, "failure.txt", &failure, &arena, error) &&
              (spec->reduce != REDUCE_NONE || spec->operation != OPERATION_MOE ||
               (save_tensors(folder, spec, trial, &arena, error) && save_script(folder, &arena, error)));
    text_free(&failure);
    arena_free(&arena);
    return ok;
}
