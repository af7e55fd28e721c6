#include "kernels/emulator/loader/metadata.h"

#include <msgpack.h>

/* Zeroed if the map has no such key with a value of that type. */
static msgpack_object_union field(const msgpack_object *map, const char *key, msgpack_object_type type) {
    for (uint32_t i = 0; map->type == MSGPACK_OBJECT_MAP && i < map->via.map.size; i++) {
        const msgpack_object_kv *pair = &map->via.map.ptr[i];
        if (pair->key.type == MSGPACK_OBJECT_STR && pair->val.type == type && pair->key.via.str.size == strlen(key) &&
            memcmp(pair->key.via.str.ptr, key, strlen(key)) == 0)
            return pair->val.via;
    }
    return (msgpack_object_union){.array = {0, NULL}};
}

static uint32_t number(const msgpack_object *map, const char *key) {
    return (uint32_t)field(map, key, MSGPACK_OBJECT_POSITIVE_INTEGER).u64;
}

static const char *text(const msgpack_object *map, const char *key, Arena *arena) {
    msgpack_object_str string = field(map, key, MSGPACK_OBJECT_STR).str;
    return arena_printf(arena, "%.*s", (int)string.size, string.size ? string.ptr : "");
}

static KernelInfo read_kernel(const msgpack_object *map, Arena *arena) {
    msgpack_object_array arguments = field(map, ".args", MSGPACK_OBJECT_ARRAY).array;
    KernelInfo kernel = {.name = text(map, ".name", arena),
                         .symbol = text(map, ".symbol", arena),
                         .arguments = ARENA_NEW(arena, Argument, arguments.size),
                         .argument_count = arguments.size,
                         .argument_bytes = number(map, ".kernarg_segment_size"),
                         .most_threads = number(map, ".max_flat_workgroup_size"),
                         .has_dynamic_stack = field(map, ".uses_dynamic_stack", MSGPACK_OBJECT_BOOLEAN).boolean};
    for (uint32_t i = 0; kernel.arguments && i < arguments.size; i++) {
        const msgpack_object *argument = &arguments.ptr[i];
        kernel.arguments[i] =
            (Argument){number(argument, ".offset"), number(argument, ".size"), text(argument, ".value_kind", arena)};
    }
    return kernel;
}

bool metadata_read(const void *note, size_t bytes, KernelInfo **kernels, size_t *count, Arena *arena, Error *error) {
    msgpack_unpacked unpacked;
    msgpack_unpacked_init(&unpacked);
    bool ok = msgpack_unpack_next(&unpacked, note, bytes, NULL) == MSGPACK_UNPACK_SUCCESS;
    msgpack_object_array list = field(&unpacked.data, "amdhsa.kernels", MSGPACK_OBJECT_ARRAY).array;
    for (uint32_t i = 0; ok && i < list.size && (*kernels = arena_grow(arena, *kernels, *count, sizeof **kernels)); i++)
        (*kernels)[(*count)++] = read_kernel(&list.ptr[i], arena);
    msgpack_unpacked_destroy(&unpacked);
    return ok ? !arena->failed || FAIL_NO_MEMORY(error) : FAIL(error, "its metadata is not MessagePack");
}
