#include "harness/selection/aiter_suites.h"

#include "base/csv/csv_table.h"
#include "base/files.h"
#include "base/names.h"
#include "base/numeric.h"
#include "cases/spec/spec_keys.h"
#include "kernels/aiter_asm/objects.h"

#include <stdlib.h>
#include <string.h>

#define FLYDSL_SUITE "aiter-flydsl"

const KeyValue AITER_SUITES[] = {
    {"aiter-gfx942",
     "Every gfx942 object, whole layer or stage 1, that the aiter checkout in AITER_DIR lists, for aiter-asm"},
    {"aiter-gfx950", "The same for gfx950"},
    {FLYDSL_SUITE, "Every FlyDSL kernel in its gfx950 tables for gpt-oss and DeepSeek, for aiter-flydsl"},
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

enum { UNITS, HIDDEN, INTERMEDIATE, BLOCK_ROWS, KERNEL_1, KERNEL_2 };

static bool has_option(const SpecList *list, const char *value) {
    for (const Spec *spec = list->specs; spec < list->specs + list->count; spec++)
        for (int i = 0; i < spec->option_count; i++)
            if (strcmp(spec->options[i].value, value) == 0)
                return true;
    return false;
}

/* If the row names a new kernel. `hidden` stays, since kernels are named for how they split it. */
static bool add_tuned_row(SpecList *list, const CsvTable *table, size_t row, const char *keys, uint64_t seed,
                          Error *error) {
    enum { GFX950_UNITS = 256, MOST_CHANNELS = 512 };
    int numbers[KERNEL_1] = {0};
    for (int column = 0; column < KERNEL_1; column++)
        if (!csv_table_int(table, row, column, 0, INT32_MAX / 2, &numbers[column], error))
            return false;
    Text text = {0};
    text_printf(&text,
                "%s,weights=mxfp4,hidden=%d,intermediate=%d,experts=2,shared=0,top_k=2,tokens=%d,calls=none,repeats=1,"
                "data=normal",
                keys, numbers[HIDDEN], MIN(numbers[INTERMEDIATE], MOST_CHANNELS), numbers[BLOCK_ROWS] + 3);
    bool is_new = false;
    for (int column = KERNEL_1; column <= KERNEL_2; column++) {
        const char *name = csv_table_text(table, row, column);
        if (strncmp(name, "flydsl_", strlen("flydsl_")) != 0)
            continue;
        is_new |= !has_option(list, name);
        text_printf(&text, ",opt.kernel%d=", column - KERNEL_1 + 1);
        spec_append_escaped(&text, name);
    }
    bool ok = (!text.failed || FAIL_NO_MEMORY(error)) &&
              (!is_new || numbers[UNITS] != GFX950_UNITS || spec_list_parse(list, text_string(&text), seed, error));
    text_free(&text);
    return ok;
}

static bool add_tuned_rows(SpecList *list, const char *checkout, uint64_t seed, Error *error) {
    static const KeyValue TABLES[] = {{"gptoss_fp4", "model=gpt-oss-120b,activations=mxfp4"},
                                      {"gptoss_fp8fp4", "model=gpt-oss-120b,activations=mxfp8"},
                                      {"dsv3_fp4", "model=DeepSeek-R1,activations=mxfp4"},
                                      {"dsv4_fp8fp4", "model=DeepSeek-V4-Flash,activations=mxfp8"}};
    static const CsvColumn COLUMNS[] = {{"cu_num", NULL, true},
                                        {"model_dim", NULL, true},
                                        {"inter_dim", NULL, true},
                                        {"block_m", NULL, true},
                                        {"kernelName1", NULL, true},
                                        {"kernelName2", NULL, true},
                                        {0}};
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(TABLES); i++) {
        const char *path =
            arena_printf(&list->arena, "%s/aiter/configs/model_configs/%s_tuned_fmoe.csv", checkout, TABLES[i].key);
        if (!path)
            return FAIL_NO_MEMORY(error);
        CsvTable table;
        ok = csv_table_read(&table, path, &(CsvSchema){.columns = COLUMNS}, error);
        for (size_t row = 0; ok && row < table.rows; row++)
            ok = add_tuned_row(list, &table, row, TABLES[i].value, seed, error);
        csv_table_free(&table);
    }
    return ok;
}

bool aiter_suite_read(SpecList *list, const char *name, uint64_t default_seed, Error *error) {
    const char *checkout = getenv("AITER_DIR");
    if (!checkout || !*checkout)
        return FAIL(error, "for --suite %s, set AITER_DIR to a checkout of https://github.com/ROCm/aiter", name);
    if (strcmp(name, FLYDSL_SUITE) == 0)
        return add_tuned_rows(list, checkout, default_seed, error);
    const char *folder = arena_printf(&list->arena, "%s/hsa/%s/fmoe", checkout, strchr(name, '-') + 1);
    ObjectList objects = {0};
    bool ok = (folder || FAIL_NO_MEMORY(error)) && objects_read(&objects, folder, NULL, error) &&
              (objects.count || FAIL(error, "AITER_DIR: no object is listed in %s", folder));
    for (const Object *object = objects.objects; ok && object < objects.objects + objects.count; object++)
        for (size_t i = 0; ok && i < COUNT_OF(LAYERS); i++)
            ok = add_object(list, object, LAYERS[i], default_seed, error);
    arena_free(&objects.arena);
    return ok;
}
