#include "harness/selection/aiter_suites.h"

#include "base/files.h"
#include "base/names.h"
#include "cases/spec/spec_keys.h"
#include "kernels/aiter_asm/objects.h"

#include <stdlib.h>
#include <string.h>

const KeyValue AITER_SUITES[] = {
    {"aiter-gfx942",
     "Every gfx942 object, whole layer or stage 1, that the aiter checkout in AITER_DIR lists, for aiter-asm"},
    {"aiter-gfx950", "The same for gfx950"},
    {0},
};

/* aiter's tuned rows have only multiples of 512 for `hidden`, but its launcher takes any. */
static const char *const LAYERS[] = {"hidden=2048,data=normal|edges", "hidden=768,data=normal"};

bool is_aiter_suite(const char *name) {
    for (const KeyValue *suite = AITER_SUITES; suite->key; suite++)
        if (strcmp(suite->key, name) == 0)
            return true;
    return false;
}

/* Two tiles, and two blocks of routes for each expert. */
static bool add_object(SpecList *list, const Object *object, const char *layer, uint64_t seed, Error *error) {
    const Kind *kind = object->kind;
    Text text = {0};
    text_printf(&text,
                "op=%s,name=%s,weights=%s,activations=%s,dtype=%s,glu=%s,weight_at=%s,smooth=%d,intermediate=%d,%s,"
                "experts=2,top_k=2,tokens=%d,calls=none,repeats=1,opt.object=",
                kind->op, kind->family->name, kind->weights, kind->activations, kind->dtype, kind->glu, kind->weight_at,
                object->smoothing != SMOOTHING_NONE, 2 * object->tile, layer,
                object->routes == ROUTES_FLAT ? 9 : object->block_rows + 3);
    spec_append_escaped(&text, object->name);
    bool ok = (!text.failed || FAIL_NO_MEMORY(error)) && spec_list_parse(list, text_string(&text), seed, error);
    text_free(&text);
    return ok;
}

bool aiter_suite_read(SpecList *list, const char *name, uint64_t default_seed, Error *error) {
    const char *checkout = getenv("AITER_DIR");
    if (!checkout || !*checkout)
        return FAIL(error, "for --suite %s, set AITER_DIR to a checkout of https://github.com/ROCm/aiter", name);
    const char *folder = arena_printf(&list->arena, "%s/hsa/%s/fmoe", checkout, strchr(name, '-') + 1);
    ObjectList objects = {0};
    bool ok = (folder || FAIL_NO_MEMORY(error)) && objects_read(&objects, folder, NULL, error) &&
              (objects.count || FAIL(error, "AITER_DIR: no object is listed in %s", folder));
    for (const Object *object = objects.objects; ok && object < objects.objects + objects.count; object++)
        for (size_t i = 0; ok && i < sizeof LAYERS / sizeof *LAYERS; i++)
            ok = add_object(list, object, LAYERS[i], default_seed, error);
    arena_free(&objects.arena);
    return ok;
}
