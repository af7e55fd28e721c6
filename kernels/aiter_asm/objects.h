/* aiter's code objects as its CSV files list them, and its launcher's choice among them. */
#pragma once

#include "base/arena.h"
#include "kernels/aiter_asm/families.h"

/* The values of the columns `smf` and `flat`. */
typedef enum {
    SMOOTHING_NONE,
    SMOOTHING_INSIDE, /* takes bf16 x, and a vector for each expert to multiply it by */
    SMOOTHING_BEFORE  /* takes a quantised x for each slot */
} Smoothing;
typedef enum {
    ROUTES_SORTED,
    ROUTES_FLAT,         /* takes the router's own ids, with a workgroup for each route and tile */
    ROUTES_SORTED_INSIDE /* takes them too, and sorts them itself */
} RouteOrder;

typedef struct {
    const Kind *kind;
    const char *name, *path, *symbol;
    int block_rows, tile; /* a workgroup's share of the sorted routes, and of `intermediate` */
    int persistent;       /* workgroups that stay on each CU; 0 if the grid covers the work */
    bool skips_padding;
    Smoothing smoothing;
    RouteOrder routes;
} Object;

typedef struct {
    Object *objects;
    size_t count;
    Arena arena;
} ObjectList;

/* The objects in `folder`, which is hsa/ARCH/fmoe, that compute the layer; all of them if that is NULL. Free the arena
 * whatever it returns. */
bool objects_read(ObjectList *list, const char *folder, const MoecheckLayer *layer, Error *error);
/* NULL if the list has none of that name. */
const Object *objects_find(const ObjectList *list, const char *name, Error *error);

/* What aiter's choice depends on. */
typedef struct {
    int intermediate, routes, experts, top_k; /* `experts` counts those of all ranks */
    int compute_units;
    bool skips_padding, quantises_x; /* AITER_ENABLE_VSKIP and AITER_XBFLOAT16 */
    Smoothing smoothing;
} Demand;

/* The object that the launcher takes when no tuned row names one, or NULL. */
const Object *objects_choose(const ObjectList *list, Demand demand, Error *error);
