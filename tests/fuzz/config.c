#include "cases/import/model_config.h"
#include "tests/fuzz/support.h"

static void check_router(const Router *router) {
    double *logits = calloc((size_t)router->experts, sizeof *logits), weights[SPEC_MAX_TOP_K];
    int32_t ids[SPEC_MAX_TOP_K];
    Error error;
    memset(ids, 0xFF, sizeof ids);
    REQUIRE(router_route(router, logits, NULL, true, ids, weights, &error) && ids[router->top_k - 1] >= 0);
    free(logits);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    SpecList list = {0};
    Model model;
    Error error = {""};
    if (model_config_parse(&model, "model.json", ANY_LAYER, (const char *)data, size, &list.arena, &error)) {
        Spec spec = model_spec(&model);
        if (spec_validate(&spec, &error) && spec_list_add(&list, &spec, &error))
            check_cases(&list);
        if (!model.router_is_unknown)
            check_router(&model.router);
    } else {
        REQUIRE(strstr(error.message, "model.json"));
    }
    spec_list_free(&list);
    return 0;
}
