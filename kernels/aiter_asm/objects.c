#include "kernels/aiter_asm/objects.h"

#include "base/csv/csv_table.h"
#include "base/files.h"
#include "base/names.h"
#include "base/numeric.h"

#include <string.h>

enum { SYMBOL, FILE_NAME, BLOCK_ROWS, TILE, VSKIP, SMF, PER_CU, PERSISTENT, FLAT };
/* The lists of stage 1 have only the first four. */
static const CsvColumn COLUMNS[] = {[SYMBOL] = {"knl_name", NULL, true},
                                    [FILE_NAME] = {"co_name", NULL, true},
                                    [BLOCK_ROWS] = {"subGU_m", "tile_m", true},
                                    [TILE] = {"subGU_n", "tile_n", true},
                                    [VSKIP] = {"vskip", NULL, false},
                                    [SMF] = {"smf", NULL, false},
                                    [PER_CU] = {"tg_num_perCU", NULL, false},
                                    [PERSISTENT] = {"ps", NULL, false},
                                    [FLAT] = {"flat", NULL, false},
                                    {0}};

static bool read_object(Object *object, const CsvTable *table, size_t row, Arena *arena, Error *error) {
    enum { LARGEST = 1 << 16 };
    for (int column = 0; column < (kind_is_stage1(object->kind) ? VSKIP : FLAT); column++)
        if (!csv_table_require(table, row, column, error))
            return false;
    int smoothing = 0, routes = 0;
    bool persistent = false;
    if (!csv_table_bool(table, row, VSKIP, &object->skips_padding, error) ||
        !csv_table_bool(table, row, PERSISTENT, &persistent, error) ||
        !csv_table_int(table, row, PER_CU, 0, LARGEST, &object->persistent, error) ||
        !csv_table_int(table, row, BLOCK_ROWS, 1, LARGEST, &object->block_rows, error) ||
        !csv_table_int(table, row, TILE, 1, LARGEST, &object->tile, error) ||
        !csv_table_int(table, row, SMF, 0, SMOOTHING_BEFORE, &smoothing, error) ||
        !csv_table_int(table, row, FLAT, 0, ROUTES_SORTED_INSIDE, &routes, error))
        return false;
    object->persistent *= persistent;
    /* INT8 objects with no gate take a smoothed x for each slot, although their list does not say so. */
    bool always_smooths = object->kind->family->codes == CODES_INT8 && strstr(object->kind->glu, "no_gate");
    object->smoothing = !smoothing && always_smooths ? SMOOTHING_BEFORE : (Smoothing)smoothing;
    object->routes = (RouteOrder)routes;
    const char *file = csv_table_text(table, row, FILE_NAME), *suffix = strrchr(file, '.');
    object->name = arena_printf(arena, "%.*s", (int)(suffix ? (size_t)(suffix - file) : strlen(file)), file);
    object->path = path_join(arena, path_folder(arena, table->path), file);
    object->symbol = arena_strdup(arena, csv_table_text(table, row, SYMBOL));
    return !arena->failed || FAIL_NO_MEMORY(error);
}

static bool read_kind(ObjectList *list, const char *path, const Kind *kind, Error *error) {
    CsvTable table;
    bool ok = csv_table_read(&table, path, &(CsvSchema){.columns = COLUMNS}, error);
    for (size_t row = 0; ok && row < table.rows; row++) {
        Object object = {.kind = kind};
        list->objects = arena_grow(&list->arena, list->objects, list->count, sizeof object);
        ok = (list->objects || FAIL_NO_MEMORY(error)) && read_object(&object, &table, row, &list->arena, error);
        if (ok)
            list->objects[list->count++] = object;
    }
    csv_table_free(&table);
    return ok;
}

bool objects_read(ObjectList *list, const char *folder, const MoecheckLayer *layer, Error *error) {
    *list = (ObjectList){0};
    for (const Kind *kind = kinds_list(&list->arena); kind && kind->list; kind++) {
        const char *path = path_join(&list->arena, folder, kind->list);
        /* Not every arch has every kind, nor does every commit. */
        if (path && (!layer || kind_computes(kind, layer)) && path_exists(path) && !read_kind(list, path, kind, error))
            return false;
    }
    return !list->arena.failed || FAIL_NO_MEMORY(error);
}

const Object *objects_find(const ObjectList *list, const char *name, Error *error) {
    /* From the end: an object that is also listed among those for FP8 input still takes bf16. */
    for (size_t i = list->count; i-- > 0;)
        if (!strcmp(list->objects[i].name, name))
            return &list->objects[i];
    Arena arena = {0};
    const char **names = ARENA_NEW(&arena, const char *, list->count + 1);
    for (size_t i = 0; names && i < list->count; i++)
        names[i] = list->objects[i].name;
    const char *near = names ? names_suggest(names, name) : NULL;
    error_format(error, "aiter lists no object '%s' for this arch and these formats%s%s", name,
                 near ? "; the nearest is " : "", near ? near : "");
    arena_free(&arena);
    return NULL;
}

const Object *objects_choose(const ObjectList *list, Demand demand, Error *error) {
    enum { BLOCK_ROWS_UNTUNED = 32 };
    long blocks =
        CEIL_DIV(demand.routes + (long)demand.experts * BLOCK_ROWS_UNTUNED - demand.top_k, BLOCK_ROWS_UNTUNED);
    const Object *best = NULL;
    long best_rounds = 0, best_idle = 0;
    for (const Object *object = list->objects; object < list->objects + list->count; object++) {
        const Family *family = object->kind->family;
        /* aiter's launcher loads none of the listed 16-bit objects, so they are run only by name. */
        if (family->quantises_x !=
                (demand.quantises_x && !kind_is_stage1(object->kind) && family->scales == SCALES_BLOCK) ||
            (object->skips_padding != demand.skips_padding && !kind_is_stage1(object->kind)) ||
            object->smoothing != demand.smoothing || object->routes != ROUTES_SORTED ||
            object->block_rows != BLOCK_ROWS_UNTUNED || demand.intermediate % object->tile)
            continue;
        /* The fewest rounds of workgroups over the CUs, then the fewest idle CUs, then a persistent kernel. */
        long workgroups = blocks * (demand.intermediate / object->tile);
        long rounds = CEIL_DIV(workgroups, demand.compute_units), idle = rounds * demand.compute_units - workgroups;
        if (!best || rounds < best_rounds ||
            (rounds == best_rounds && (idle < best_idle || (idle == best_idle && object->persistent)))) {
            best = object;
            best_rounds = rounds;
            best_idle = idle;
        }
    }
    if (!best)
        error_format(error, "aiter's launcher has no object for these formats and intermediate=%d on this arch",
                     demand.intermediate);
    return best;
}
