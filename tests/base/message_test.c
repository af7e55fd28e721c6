#include "base/files.h"
#include "base/message/message.h"
#include "base/numeric.h"
#include "tests/support/check_main.h"

#include <unistd.h>

typedef struct {
    Text bytes;
    size_t position;
} Buffer;

static bool write_buffer(void *context, const void *bytes, size_t count, Error *error) {
    (void)error;
    text_append(&((Buffer *)context)->bytes, bytes, count);
    return true;
}

static bool read_buffer(void *context, void *bytes, size_t count, Error *error) {
    Buffer *buffer = context;
    if (count > buffer->bytes.length - buffer->position)
        return FAIL(error, "end of input");
    memcpy(bytes, buffer->bytes.data + buffer->position, count);
    buffer->position += count;
    return true;
}

static bool read_blob(Message *message, const char *json, const char *data, Error *error) {
    Buffer buffer = {0};
    uint64_t length = strlen(json);
    text_append(&buffer.bytes, (const char *)&length, sizeof length);
    text_printf(&buffer.bytes, "%s%s", json, data);
    for (size_t i = sizeof length; i < sizeof length + length; i++)
        if (buffer.bytes.data[i] == '\'')
            buffer.bytes.data[i] = '"';
    bool ok = message_read(message, &(ByteSource){read_buffer, &buffer}, 100, error);
    ck_assert(!ok || buffer.position == buffer.bytes.length);
    text_free(&buffer.bytes);
    return ok;
}

static bool produce_letters(const Tensor *tensor, const ByteSink *sink, Error *error) {
    return sink->write(sink->context, "abc", tensor_bytes(tensor), error);
}

static const double VALUES[] = {1.5, -2};

static Message sample(void) {
    Message message = {0};
    message_set(&message, "op", "first");
    message_set(&message, "op", "run \"%d\"", 2);
    message_add(&message, (Tensor){"odd", DTYPE_U8, 1, {3}, NULL, produce_letters});
    message_add(&message, (Tensor){"y", DTYPE_F64, 2, {1, 2}, VALUES, NULL});
    return message;
}

static void check_sample(Message *message) {
    Error error;
    ck_assert_str_eq(message_get(message, "op"), "run \"2\"");
    ck_assert_mem_eq(message_tensor(message, "odd")->data, "abc", 3);
    const Tensor *y = message_expect(message, "y", DTYPE_F64, 2, (size_t[]){SIZE_MAX, 2}, &error);
    ck_assert(y && (uintptr_t)y->data % sizeof(double) == 0);
    for (size_t i = 0; i < COUNT_OF(VALUES); i++)
        ck_assert_double_eq(((const double *)y->data)[i], VALUES[i]);
    ck_assert(!message_expect(message, "y", DTYPE_BF16, 2, (size_t[]){SIZE_MAX, 3}, &error));
    ck_assert_str_eq(error.message, "tensor 'y' is F64 [1,2]; expected BF16 [any,3]");
    message_free(message);
}

START_TEST(a_message_reads_back_from_a_stream_and_a_file) {
    Error error;
    Buffer buffer = {0};
    Message message = sample(), copy = {0};
    ASSERT_OK(message_write(&message, &(ByteSink){write_buffer, &buffer}, &error));
    ASSERT_OK(message_read(&copy, &(ByteSource){read_buffer, &buffer}, 19, &error));
    check_sample(&copy);
    ASSERT_OK(message_save(&message, scratch_path("m"), &error));
    ASSERT_OK(message_load(&copy, scratch_path("m"), &error));
    check_sample(&copy);
    for (size_t length = buffer.bytes.length; length--;) {
        ck_assert_int_eq(truncate(scratch_path("m"), (off_t)length), 0);
        ck_assert(!message_map(&copy, scratch_path("m"), &error));
        ASSERT_CONTAINS(error.message, "/m: truncated");
        message_free(&copy);
    }
    text_free(&buffer.bytes);
    message_free(&message);
}
END_TEST

START_TEST(order_gaps_and_unknown_types_are_accepted) {
    Error error;
    Message message = {0};
    ASSERT_OK(read_blob(&message,
                        "{'b':{'dtype':'U8','shape':[2],'data_offsets':[4,6],'extra':1},'__metadata__':null,"
                        "'none':{'dtype':'F32','shape':[0,5],'data_offsets':[5,5]},"
                        "'deep':{'dtype':'U8','shape':[1,1,1,1,1,1,1,1,1],'data_offsets':[6,7]},"
                        "'nibbles':{'dtype':'F4','shape':[1,2],'data_offsets':[3,4]},"
                        "'a':{'dtype':'F6_E2M3','shape':[4],'data_offsets':[0,3]}}  ",
                        "aaa-bcd", &error));
    ck_assert_mem_eq(message_tensor(&message, "b")->data, "bc", 2);
    ck_assert_int_eq(message_tensor(&message, "a")->dtype, DTYPE_OTHER);
    ck_assert_uint_eq(tensor_bytes(message_tensor(&message, "nibbles")), 1);
    ck_assert_int_eq(message_tensor(&message, "deep")->dtype, DTYPE_OTHER);
    ck_assert_uint_eq(tensor_elements(message_tensor(&message, "none")), 0);
    message_free(&message);
}
END_TEST

START_TEST(broken_headers_are_refused_with_the_reason) {
    static char nested[5000] = "{'a':";
    memset(nested + 5, '[', sizeof nested - 6);
    const char *const cases[][2] = {
        {"[]", "not a JSON object"},
        {nested, "maximum parsing depth"},
        {"{'__metadata__':{'op':1}}", "'op' is not a string"},
        {"{'__metadata__':{'op':'a','op':'b'}}", "duplicate"},
        {"{'\\u001b':1}", "tensor '?': it has no 'dtype'"},
        {"{'a':{'dtype':'U8','shape':[-1],'data_offsets':[0,1]}}", "whole numbers"},
        {"{'a':{'dtype':'U8','shape':[4294967296,4294967296,0],'data_offsets':[0,0]}}", "too large"},
        {"{'a':{'dtype':'U8','shape':[1],'data_offsets':[1,0]}}", "in order"},
        {"{'a':{'dtype':'F32','shape':[1],'data_offsets':[0,1]}}", "needs 4 bytes"},
        {"{'a':{'dtype':'U8','shape':[101],'data_offsets':[0,101]}}", "the limit is 100"},
        {"{'a':{'dtype':'U8','shape':[2],'data_offsets':[0,2]},'b':{'dtype':'X','shape':[],'data_offsets':[1,3]}}",
         "'a' and 'b' overlap"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Error error;
        Message message = {0};
        ck_assert(!read_blob(&message, cases[i][0], "", &error));
        ASSERT_CONTAINS(error.message, cases[i][1]);
        message_free(&message);
    }
}
END_TEST

START_TEST(a_failed_save_keeps_the_old_file) {
    Error error;
    Message message = sample();
    Text content = {0};
    message_add(&message, message.tensors[0]);
    const char *path = scratch_file("kept", "old");
    ck_assert(!message_save(&message, path, &error));
    ASSERT_OK(file_read(path, 10, &content, &error));
    ck_assert_str_eq(content.data, "old");
    text_free(&content);
    message_free(&message);
}
END_TEST

TEST_MAIN(a_message_reads_back_from_a_stream_and_a_file, order_gaps_and_unknown_types_are_accepted,
          broken_headers_are_refused_with_the_reason, a_failed_save_keeps_the_old_file)
