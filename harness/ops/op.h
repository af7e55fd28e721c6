/* An operation is what a row asks a kernel to do. It says what to send and how to judge one answer; the loop in
 * harness/trial/ decides which calls to make, and gives the verdict. */
#pragma once

#include "harness/judge/call_record.h"
#include "harness/judge/tally.h"
#include "harness/ops/layer_cache.h"

/* What came of one row. */
typedef struct {
    ResultRow row;
    bool not_started; /* the subject could not be started, so `row` holds only a message */
    bool stopped;     /* the subject did not do as asked, so no more calls were made */
    /* The calls that returned an output; of many repeats, the first and the first that failed. Their layers are valid
     * until the cache's next trial. */
    const CallRecord *calls;
    int call_count;
    Batch unanswered; /* a further call that got no output; it has no tokens if there was none */
    Arena arena;
} Trial;
void trial_free(Trial *trial);

/* A row in progress. */
typedef struct OpRun {
    const Spec *spec;
    const Recipe *imposed; /* in place of the subject's own; may be NULL */
    Recipe declared;       /* what holds for a result that declares none; `open` may set it */
    Respondent respondent;
    LayerCache *cache;
    bool skip_diagnosis;
    Trial *trial;
    Tally tally;
    void *state; /* the operation's own */
    const void *given;
    Envelope *envelope; /* unless NULL, `check` leaves its envelope here, in the trial's arena */
    /* For an operation that is fed by another: judges that one's row on the same subject. */
    bool (*judge_feeder)(const struct OpRun *run, const Spec *spec, Trial *trial, Error *error);
} OpRun;

/* Notes in the row why the subject did not do as asked, and stops it. Does nothing for REPLY_OK. */
void op_note_reply(OpRun *run, ReplyKind kind, Cause cause, const char *why);

/* One set of inputs, which may be sent several times. */
typedef struct {
    Batch batch; /* it lasts as long as the trial */
    Call call;   /* the batch on its layer, which gives the output's width and type */
    Message request;
    const void *own; /* the operation's; it may lie in the request's arena */
} Inputs;

/* One answer to them. `check` fills in the judgement, and `expected` unless that is NULL. */
typedef struct {
    const Message *result;
    CallRecord record;      /* its `y` is NULL unless the output is 16-bit numbers */
    const Recipe *likely;   /* what the call before was found to use; may be NULL */
    const Judgement *known; /* of an earlier answer with the same bits and recipe; may be NULL */
    Judgement judgement;
    uint16_t *expected; /* the reference's output */
    Arena arena;
} Answer;

/* Each function returns false only if moecheck itself failed. */
typedef struct {
    bool (*is_asked_by)(const Spec *spec);
    /* Optional: whatever comes before the first call, such as loading a layer. */
    bool (*open)(OpRun *run, Error *error);
    bool (*request)(OpRun *run, CallChoice choice, Inputs *inputs, Error *error);
    /* Optional: work that can be done while the kernel runs. */
    bool (*prepare)(const OpRun *run, const Inputs *inputs, const Recipe *likely, Error *error);
    /* Reads the result's output. Here, false means that it breaks the protocol. */
    bool (*read)(Answer *answer, Error *why);
    bool has_total_error; /* its output is the reference's */
    bool (*check)(OpRun *run, const Inputs *inputs, Answer *answer, Error *error);
    /* After the last call: the row's message and diagnosis. */
    bool (*explain)(OpRun *run, Error *error);
} Op;

/* A `read` for an output that is `y`. */
bool op_read_y(Answer *answer, Error *why);

extern const Op OP_LAYER, OP_STAGE, OP_ROUTE, OP_SORT, OP_ALLREDUCE;
const Op *op_asked_by(const Spec *spec);
