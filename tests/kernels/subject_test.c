/* The subject library, driven without a pipe, around a kernel that does what each test tells it. */
#include "base/numeric.h"
#include "kernels/subject/session.h"
#include "tests/support/check_main.h"

#include <stdlib.h>
#include <string.h>

enum { HIDDEN = 4, CHANNELS = 2, TOKENS = 3 };

static Session session;
static Message reply;
static const uint16_t W1[2 * CHANNELS * HIDDEN] = {1, 2, 3}, W2[HIDDEN * CHANNELS], X[TOKENS * HIDDEN] = {7, 8, 9};
static const void *stored_w1;
static uint8_t *layer_workspace;
static int unloads;
static bool (*behaviour)(MoecheckRequest *request, const MoecheckBatch *batch);

static bool load(void *state, MoecheckRequest *request, const MoecheckLayer *layer) {
    (void)state;
    stored_w1 = moecheck_upload(request, "w1", layer->w1->data, layer->w1->bytes);
    layer_workspace = moecheck_allocate(request, "the table", 10);
    return true;
}

static bool run(void *state, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch) {
    (void)state;
    moecheck_reply(request, "dispatch", "%s tile %s", layer->weights, moecheck_option(request, "tile"));
    return !behaviour || behaviour(request, batch);
}

static void unload(void *state) {
    (void)state;
    unloads++;
}

static const MoecheckSubject SUBJECT = {sizeof SUBJECT, "test", "host", .load = load, .run = run, .unload = unload};

static void add(Message *message, const char *name, DType dtype, const void *data, int rank, const size_t *shape) {
    Tensor tensor = {name, dtype, rank, .data = data};
    memcpy(tensor.shape, shape, rank * sizeof *shape);
    message_add(message, tensor);
}

static Message load_request(void) {
    static const char *const KEYS[][2] = {{"op", "load"}, {"hidden", "4"},     {"intermediate", "2"}, {"experts", "1"},
                                          {"top_k", "1"}, {"weights", "bf16"}, {"opt.tile", "64"}};
    Message message = {0};
    for (size_t i = 0; i < COUNT_OF(KEYS); i++)
        message_set(&message, KEYS[i][0], "%s", KEYS[i][1]);
    add(&message, "w1", DTYPE_BF16, W1, 4, (size_t[]){1, 2, CHANNELS, HIDDEN});
    add(&message, "w2", DTYPE_BF16, W2, 3, (size_t[]){1, HIDDEN, CHANNELS});
    return message;
}

static Message run_request(size_t id_rows) {
    static const int32_t IDS[TOKENS];
    static const float WEIGHTS[TOKENS];
    Message message = {0};
    message_set(&message, "op", "run");
    add(&message, "x", DTYPE_BF16, X, 2, (size_t[]){TOKENS, HIDDEN});
    add(&message, "topk_ids", DTYPE_I32, IDS, 2, (size_t[]){id_rows, 1});
    add(&message, "topk_weights", DTYPE_F32, WEIGHTS, 2, (size_t[]){TOKENS, 1});
    return message;
}

static void ask(Message request, const char *expected_op) {
    message_free(&reply);
    reply = (Message){0};
    session_answer(&session, &request, &reply);
    message_free(&request);
    ck_assert_str_eq(message_get(&reply, "op"), expected_op);
}

static void expect_error(Message request, const char *cause, const char *text) {
    ask(request, "error");
    ck_assert_pstr_eq(message_get(&reply, "cause"), cause);
    ASSERT_CONTAINS(message_get(&reply, "message"), text);
}

static void start(const MoecheckSubject *subject) {
    Error error;
    behaviour = NULL;
    unloads = 0;
    ASSERT_OK(session_open(&session, subject, &error));
    ask(load_request(), "ready");
}

START_TEST(an_unwritten_output_comes_back_as_nan) {
    start(&SUBJECT);
    ask(run_request(TOKENS), "result");
    const Tensor *y = message_tensor(&reply, "y");
    ck_assert_uint_eq(tensor_elements(y), TOKENS * HIDDEN);
    for (size_t i = 0; i < tensor_elements(y); i++)
        ck_assert_uint_eq(((const uint16_t *)y->data)[i], 0xFFFF);
    ck_assert_str_eq(message_get(&reply, "dispatch"), "bf16 tile 64");
}
END_TEST

static bool write_past_y(MoecheckRequest *request, const MoecheckBatch *batch) {
    (void)request;
    batch->y[TOKENS * HIDDEN + 100] = 0;
    return true;
}

static bool write_before_workspace(MoecheckRequest *request, const MoecheckBatch *batch) {
    (void)batch;
    ((uint8_t *)moecheck_allocate(request, "scratch", 5))[-3] = 0;
    return true;
}

static bool change_x(MoecheckRequest *request, const MoecheckBatch *batch) {
    (void)request;
    ((uint16_t *)batch->x)[2] = 0x0101;
    return true;
}

static bool write_past_layer(MoecheckRequest *request, const MoecheckBatch *batch) {
    (void)request, (void)batch;
    layer_workspace[10] = 0;
    return true;
}

START_TEST(stray_writes_are_overruns) {
    start(&SUBJECT);
    behaviour = write_past_y;
    expect_error(run_request(TOKENS), "overrun", "202 bytes past the end of y");
    behaviour = write_before_workspace;
    expect_error(run_request(TOKENS), "overrun", "3 bytes before the start of scratch");
    behaviour = change_x;
    expect_error(run_request(TOKENS), "overrun", "changed its input x between bytes 4 and 5");
    behaviour = NULL;
    ask(run_request(TOKENS), "result");
    behaviour = write_past_layer;
    expect_error(run_request(TOKENS), "overrun", "past the end of the table");
    behaviour = NULL;
    ask(run_request(TOKENS), "result");
}
END_TEST

static bool ignore_a_failed_allocation(MoecheckRequest *request, const MoecheckBatch *batch) {
    (void)batch;
    moecheck_allocate(request, "everything", SIZE_MAX);
    return true;
}

static bool fail_silently(MoecheckRequest *request, const MoecheckBatch *batch) {
    (void)request, (void)batch;
    return false;
}

static bool decline(MoecheckRequest *request, const MoecheckBatch *batch) {
    return moecheck_decline(request, "%d tokens\xFF", batch->tokens);
}

START_TEST(failures_never_become_results) {
    start(&SUBJECT);
    behaviour = ignore_a_failed_allocation;
    expect_error(run_request(TOKENS), NULL, "for everything");
    behaviour = fail_silently;
    expect_error(run_request(TOKENS), NULL, "gave no reason");
    behaviour = decline;
    ask(run_request(TOKENS), "unsupported");
    ASSERT_CONTAINS(message_get(&reply, "message"), "3 tokens");
    ck_assert_ptr_null(strchr(message_get(&reply, "message"), 0xFF));
}
END_TEST

START_TEST(bad_requests_do_not_reach_the_kernel) {
    static const char *const BAD[][3] = {{"hidden", "8", "w1"},         {"experts", "0", "experts is '0'"},
                                         {"top_k", "2x", "top_k is"},   {"limit", "nan", "limit is"},
                                         {"weights", "mxfp4", "of 32"}, {"activations", "fp8_static", "x_scale"}};
    start(&SUBJECT);
    expect_error(run_request(TOKENS - 1), "protocol", "topk_ids");
    for (size_t i = 0; i < COUNT_OF(BAD); i++) {
        Message request = load_request();
        message_set(&request, BAD[i][0], "%s", BAD[i][1]);
        expect_error(request, "protocol", BAD[i][2]);
    }
    expect_error(run_request(TOKENS), "protocol", "no layer is loaded");
    ck_assert_int_eq(unloads, 1);
    for (int i = 0; i < 2; i++) {
        Message request = {0};
        message_set(&request, "op", "%s", i ? "reduce" : "an op of the future");
        ask(request, "unsupported");
    }
}
END_TEST

START_TEST(weights_are_held_once) {
    start(&SUBJECT);
    ck_assert_ptr_eq(stored_w1, W1);
    session_unload(&session);

    static MoecheckMemory device;
    device = HOST_MEMORY;
    MoecheckSubject subject = SUBJECT;
    subject.memory = &device;
    start(&subject);
    ck_assert_ptr_ne(stored_w1, W1);
    ck_assert_mem_eq(stored_w1, W1, sizeof W1);
    ck_assert_uint_eq(session.load.tensor_count, 0);
    ask(run_request(TOKENS), "result");
    ck_assert_str_eq(message_get(&reply, "dispatch"), "bf16 tile 64");
}
END_TEST

START_TEST(a_subject_built_with_a_shorter_struct_works) {
    MoecheckSubject older = SUBJECT;
    older.size = offsetof(MoecheckSubject, unload);
    start(&older);
    ask(run_request(TOKENS), "result");
    session_unload(&session);
    ck_assert_int_eq(unloads, 0);
    Error error;
    older.size = 0;
    ck_assert(!session_open(&session, &older, &error));
    ASSERT_CONTAINS(error.message, "size");
}
END_TEST

TEST_MAIN(an_unwritten_output_comes_back_as_nan, stray_writes_are_overruns, failures_never_become_results,
          bad_requests_do_not_reach_the_kernel, weights_are_held_once, a_subject_built_with_a_shorter_struct_works)
