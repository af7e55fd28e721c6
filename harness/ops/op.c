#include "harness/ops/op.h"

/* The first that a case asks for is its operation; every case can be a layer. */
static const Op *const OPS[] = {&OP_ALLREDUCE, &OP_LAYER};

const Op *op_asked_by(const Spec *spec) {
    const Op *const *op = OPS;
    while ((*op)->is_asked_by && !(*op)->is_asked_by(spec))
        op++;
    return *op;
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
