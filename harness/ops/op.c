#include "harness/ops/op.h"

#include "base/numeric.h"
#include "harness/protocol/result.h"

/* A case that asks for none of these is a layer. */
static const Op *const OPS[] = {&OP_STAGE, &OP_ROUTE, &OP_SORT, &OP_ALLREDUCE};

const Op *op_asked_by(const Spec *spec) {
    for (size_t i = 0; i < COUNT_OF(OPS); i++)
        if (OPS[i]->is_asked_by(spec))
            return OPS[i];
    return &OP_LAYER;
}

bool op_read_y(Answer *answer, Error *why) {
    return result_read_y(answer->result, &answer->record, why);
}

void op_note_reply(OpRun *run, ReplyKind kind, Cause cause, const char *why) {
    ResultRow *row = &run->trial->row;
    if (kind == REPLY_OK)
        return;
    run->trial->stopped = true;
    if (kind == REPLY_FAILED)
        tally_failure(&run->tally, cause, "%s", why);
    else if (row->cause == CAUSE_NONE)
        tally_list(&run->tally, &row->message, " ", why);
    if (kind == REPLY_UNSUPPORTED)
        row->verdict = VERDICT_UNSUPPORTED;
    run->trial->not_started |= kind == REPLY_NOT_STARTED;
}

void trial_free(Trial *trial) {
    arena_free(&trial->arena);
    *trial = (Trial){0};
}
