#include "cases/checkpoint/checkpoint_shards.h"

#include "base/files.h"
#include "base/numeric.h"
#include "cases/import/json_file.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool has_word(const char *name, const char *const *words) {
    while (*words && !strstr(name, *words))
        words++;
    return *words != NULL;
}

/* The N of "...layers.N.", with what follows it; -1 for any other name, and for layers outside the language model. */
static long layer_of(const char *name, const char **rest) {
    const char *layers = strstr(name, "layers.") ? strstr(name, "layers.") : strstr(name, "blocks.");
    if (!layers || (layers > name && layers[-1] != '.') || !strncmp(name, "mtp", 3) ||
        has_word(name, WORDS("vision", "visual", "audio", "talker")))
        return -1;
    char *end = NULL;
    long layer = strtol(strchr(layers, '.') + 1, &end, 10);
    *rest = end + 1;
    return *end == '.' ? layer : -1;
}

/* Where `marker` begins, if it follows the layer's number or the name of one of its blocks, other than attention. */
static const char *after_block(const char *rest, const char *marker) {
    const char *dot = strchr(rest, '.');
    if (!strncmp(rest, marker, strlen(marker)))
        return rest;
    return dot && !strncmp(dot + 1, marker, strlen(marker)) && !has_word(rest, WORDS("attn", "attention")) ? dot + 1
                                                                                                           : NULL;
}

/* A block whose experts are stacked under plain names is told from a dense one by its router. */
static bool find_prefix(Shards *shards, json_t *weight_map, int layer, Error *error) {
    long first = LONG_MAX, last = -1;
    const char *name = NULL, *rest = NULL, *example = NULL;
    json_t *file = NULL;
    for (const char *const *marker = WORDS("experts.", "router", "gate.weight"); *marker; marker++)
        json_object_foreach(weight_map, name, file) {
            long number = layer_of(name, &rest);
            const char *block_end = number < 0 ? NULL : after_block(rest, *marker);
            example = number == layer && (!example || !has_word(name, WORDS("attn", "norm"))) ? name : example;
            if (!block_end)
                continue;
            first = MIN(first, number), last = MAX(last, number);
            if (number == layer) {
                shards->prefix = arena_printf(&shards->arena, "%.*s", (int)(block_end - name), name);
                shards->layer_length = (size_t)(rest - name);
                return shards->prefix || FAIL_NO_MEMORY(error);
            }
        }
    if (last < 0)
        return FAIL(error, "%s: no layer has experts or a router under a name that moecheck knows%s%.200s",
                    shards->folder, example ? "; this one has " : "", example ? example : "");
    return FAIL(error, "%s: layer %d %s; the first layer with experts is %ld and the last is %ld", shards->folder,
                layer, example ? "is dense and has no experts" : "is not there", first, last);
}

/* A tensor's name within the MoE block, or NULL if it is no part of it. A shared expert may lie beside the block. */
static const char *name_within(const Shards *shards, const char *name) {
    size_t length = strlen(shards->prefix);
    if (strncmp(name, shards->prefix, shards->layer_length) != 0)
        return NULL;
    const char *rest = name + shards->layer_length;
    if (!strncmp(rest, "share", strlen("share")))
        return rest;
    if (length == shards->layer_length)
        return after_block(rest, "experts.") || after_block(rest, "router") || after_block(rest, "gate.") ? rest : NULL;
    return strncmp(name, shards->prefix, length) ? NULL : name + length;
}

/* The name is checked, and not where it leads: in a Hugging Face cache every shard is a link out of its folder. */
static bool stays_inside(const char *file) {
    for (const char *part = file; part; part = strchr(part, '/') ? strchr(part, '/') + 1 : NULL)
        if (!strcspn(part, "/") || !strncmp(part, "../", 3) || !strcmp(part, ".."))
            return false;
    return true;
}

/* `opened` remembers the index of each file that is mapped. */
static const Message *map_shard(Shards *shards, json_t *opened, const char *file, Error *error) {
    const json_t *known = json_object_get(opened, file);
    if (known)
        return &shards->files[json_integer_value(known)];
    const char *path = path_join(&shards->arena, shards->folder, file);
    Message *files = arena_grow(&shards->arena, shards->files, shards->file_count, sizeof *files);
    if (!path || !files || json_object_set_new_nocheck(opened, file, json_integer((json_int_t)shards->file_count))) {
        error_format(error, "out of memory");
        return NULL;
    }
    shards->files = files;
    Message *shard = &files[shards->file_count++];
    if (path_exists(path))
        return message_map(shard, path, error) ? shard : NULL;
    error_format(error, "%s: this shard is missing", path);
    return NULL;
}

static bool add_tensor(Shards *shards, json_t *opened, const char *name, const char *file, Error *error) {
    if (!file || !stays_inside(file))
        return FAIL(error, "%s: the index puts tensor '%s' in '%s', which is not a file inside the checkpoint",
                    shards->folder, name, file ? file : "");
    const Message *shard = map_shard(shards, opened, file, error);
    if (!shard)
        return false;
    const Tensor *tensor = message_tensor(shard, name);
    if (!tensor)
        return FAIL(error, "%s/%s: no tensor '%s', although the index puts it here", shards->folder, file, name);
    size_t count = json_object_size(shards->places);
    shards->tensors = arena_grow(&shards->arena, shards->tensors, count, sizeof(const Tensor *));
    if (!shards->tensors ||
        json_object_set_new_nocheck(shards->places, name_within(shards, name), json_integer((json_int_t)count)))
        return FAIL_NO_MEMORY(error);
    shards->tensors[count] = tensor;
    return true;
}

static bool add_layer(Shards *shards, json_t *opened, json_t *weight_map, int layer, Error *error) {
    const char *name = NULL;
    json_t *file = NULL;
    if (!find_prefix(shards, weight_map, layer, error))
        return false;
    json_object_foreach(weight_map, name, file) {
        if (name_within(shards, name) && !add_tensor(shards, opened, name, json_string_value(file), error))
            return false;
    }
    return true;
}

/* Without an index: model.safetensors, or else every safetensors file. */
static bool list_tensors(Shards *shards, json_t *opened, json_t *weight_map, Error *error) {
    const char *single = path_join(&shards->arena, shards->folder, "model.safetensors");
    const char **stems = single && path_exists(single)
                             ? (const char *[]){"model", NULL}
                             : folder_list(&shards->arena, shards->folder, ".safetensors", error);
    if (stems && !*stems)
        return FAIL(error, "%s: no model.safetensors.index.json and no .safetensors file", shards->folder);
    for (; stems && *stems; stems++) {
        char file[NAME_MAX + 1];
        snprintf(file, sizeof file, "%s.safetensors", *stems);
        const Message *shard = map_shard(shards, opened, file, error);
        if (!shard)
            return false;
        for (size_t i = 0; i < shard->tensor_count; i++)
            if (json_object_set_new_nocheck(weight_map, shard->tensors[i].name, json_string_nocheck(file)))
                return FAIL_NO_MEMORY(error);
    }
    return stems != NULL;
}

bool shards_open(Shards *shards, const char *folder, int layer, Error *error) {
    *shards = (Shards){.places = json_object()};
    shards->folder = arena_strdup(&shards->arena, folder);
    const char *index_path = path_join(&shards->arena, folder, "model.safetensors.index.json");
    if (shards->arena.failed)
        return FAIL_NO_MEMORY(error);
    bool indexed = path_exists(index_path);
    json_t *index = indexed ? json_file_read(index_path, INDEX_MAX_BYTES, error) : json_pack("{s:{}}", "weight_map");
    if (!index)
        return indexed ? false : FAIL_NO_MEMORY(error);
    json_t *opened = json_object(), *weight_map = json_object_get(index, "weight_map");
    bool ok = (json_is_object(weight_map) || FAIL(error, "%s: key 'weight_map' is missing", index_path)) &&
              (indexed || list_tensors(shards, opened, weight_map, error)) &&
              add_layer(shards, opened, weight_map, layer, error);
    json_decref(opened);
    json_decref(index);
    return ok;
}

void shards_close(Shards *shards) {
    for (size_t i = 0; i < shards->file_count; i++)
        message_free(&shards->files[i]);
    json_decref(shards->places);
    arena_free(&shards->arena);
    *shards = (Shards){0};
}

const Tensor *shards_find(const Shards *shards, const char *format, ...) {
    char name[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    const json_t *place = json_object_get(shards->places, name);
    return place ? shards->tensors[json_integer_value(place)] : NULL;
}

const Tensor *shards_find_word(const Shards *shards, const char *word) {
    const char *name = NULL;
    json_t *place = NULL;
    json_object_foreach(shards->places, name, place) {
        if (strstr(name, word))
            return shards->tensors[json_integer_value(place)];
    }
    return NULL;
}
