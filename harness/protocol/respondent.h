/* Whatever answers the protocol's requests: a subject's process, or a file that holds the answer already. */
#pragma once

#include "base/message/message.h"
#include "reports/store/row.h"

typedef enum {
    REPLY_OK,
    REPLY_UNSUPPORTED,
    REPLY_FAILED,     /* `cause` says how */
    REPLY_NO_VERDICT, /* the emulator could not run this request */
    REPLY_NOT_STARTED /* it could not be started again, or moecheck was interrupted: there is no verdict */
} ReplyKind;

typedef struct {
    ReplyKind kind;
    Cause cause;
    Error why;                    /* unless REPLY_OK; printable */
    char findings[FINDINGS_TEXT]; /* if not empty, a sanitizer has set `cause` and `why`, even with REPLY_OK */
    Message message;              /* free it in every case */
} Reply;

typedef struct {
    void *context;
    /* Starts it if need be, and gives its hello, which has a name and an arch. NULL if it does not start. */
    const Message *(*greet)(void *context, Error *why);
    /* Answers with a message whose op is `expected_op` and whose tensors total at most `max_data_bytes`. */
    void (*exchange)(void *context, const Message *request, const char *expected_op, size_t max_data_bytes,
                     Reply *reply);
    /* A layer stays loaded while this stays the same, and is not 0. */
    uint64_t (*process_number)(void *context);
} Respondent;
