#include "base/names.h"
#include "base/numeric.h"
#include "cases/factors/factors.h"
#include "harness/selection/selection.h"

/* Which values meet depends on these, so stored baselines do too. */
static const struct {
    const char *suite;
    double budget;
} BUDGETS[] = {{"gate", 8e9}, {"gate-emulated", 2e8}};

double generation_budget(const Args *args) {
    double budget = 0;
    const char *suite;
    for (int at = 0; (suite = args_next(args, "suite", &at));)
        for (size_t i = 0; i < COUNT_OF(BUDGETS); i++)
            budget = names_equal(suite, BUDGETS[i].suite) ? MAX(budget, BUDGETS[i].budget) : budget;
    return budget;
}

bool select_generation(const Args *args, Generation *generation, Arena *arena, Error *error) {
    *generation = (Generation){.budget = generation_budget(args)};
    const char *pin;
    for (int at = 0; (pin = args_next(args, "pin", &at));)
        generation->pins = generation->pins ? arena_printf(arena, "%s,%s", generation->pins, pin) : pin;
    if (arena->failed)
        return FAIL_NO_MEMORY(error);
    if (generation->pins && !generation->budget)
        return FAIL(error, "--pin applies to the generated rows of --suite gate; give other cases the key itself");
    if (!select_operation(args, &generation->operation, error))
        return false;
    Spec formats = spec_with_defaults(1, 1, 1, 1, 1);
    formats.activations = generation->operation == OPERATION_QUANTIZE ? ACTIVATIONS_MXFP4 : formats.activations;
    spec_set_operation(&formats, generation->operation);
    Factors factors = {.operation = generation->operation,
                       .weights = formats.weights,
                       .activations = formats.activations,
                       .pins = generation->pins};
    bool ok = select_formats(args, &generation->formats, error) &&
              args_unsigned(args, "seed", &generation->seed, error) &&
              (!generation->budget || factors_read(&factors, error));
    factors_free(&factors);
    return ok;
}
