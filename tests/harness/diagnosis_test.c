#include "harness/diagnosis/diagnosis.h"
#include "harness/judge/recipe_search.h"
#include "harness/selection/random_case.h"
#include "kernels/faults/scene.h"
#include "tests/support/check_main.h"

enum { DRAWS = 4 * FAULT_CLASS_COUNT, MOST_TOKENS = 20, LARGEST_SIZE = 288 };

/* The class with some of the parameters that diagnosis searches. */
static Fault vary(const FaultClass *kind, unsigned seed) {
    Fault fault = fault_default(kind);
    for (int i = 0; i < fault_setting_count(kind); i++, seed = seed * 1103515245 + 12345)
        fault.knobs[kind->settings[i].knob] = kind->settings[i].values[(seed >> 16) % kind->settings[i].count];
    return fault;
}

static void run_faulty(const Fault *fault, CallRecord *record, const CallRecord *previous, Arena *arena) {
    Error error;
    WeightStore store;
    FaultCall call;
    Scene scene;
    Envelope envelope;
    int tokens[MOST_TOKENS];
    for (int i = 0; i < MOST_TOKENS; i++)
        tokens[i] = i;
    ASSERT_OK(weight_store_open(&store, &record->layer, &error));
    ASSERT_OK(fault_call_init(&call, &record->layer, &record->batch, &store, arena, &error));
    call.previous_y = previous ? previous->y : NULL;
    call.previous_tokens = previous ? previous->batch.tokens : 0;
    ASSERT_OK(scene_open(&scene, fault_is_active(fault, &call) ? fault : NULL, &call, &record->recipe, 1, &error));
    ASSERT_OK(scene_evaluate(&scene, tokens, record->batch.tokens, &envelope, arena, &error));
    uint16_t *y = ARENA_NEW(arena, uint16_t, (size_t)envelope.tokens * envelope.hidden);
    envelope_output(&envelope, scene.recipes, y);
    record->y = y;
    scene_close(&scene);
    weight_store_close(&store);
}

/* The diagnosis of a row of two calls, or NULL if both pass. */
static const char *diagnosis_of(const Fault *fault, const Spec *spec, Arena *arena) {
    Error error;
    Workload workload;
    CallRecord records[2];
    ResultRow row = {.diagnosis = "", .message = ""};
    ASSERT_OK(workload_open(&workload, spec, &error));
    for (int number = 0; number < 2; number++) {
        CallRecord *record = &records[number];
        *record = (CallRecord){.number = number, .layer = workload.layer, .recipe = recipe_plain(recipe_unknown())};
        record->declared = record->recipe;
        ASSERT_OK(workload_batch(&workload, number, &record->batch, NULL, arena, &error));
        run_faulty(fault, record, number ? records : NULL, arena);
        Judgement judgement;
        Call call = {.layer = &record->layer, .batch = &record->batch};
        ASSERT_OK(judge_call(&call, &record->declared, NULL, record->y, false, &judgement, arena, &error));
        record->outside = judgement.outside_by_token;
        record->cause = judgement.cause;
        row.cause = row.cause && row.cause < record->cause ? row.cause : record->cause ? record->cause : row.cause;
    }
    if (row.cause) {
        ASSERT_OK(diagnose(spec, records, 2, &row, arena, &error));
        ASSERT_CONTAINS(row.message, "atches of ");
    }
    workload_close(&workload);
    return row.cause ? row.diagnosis : NULL;
}

static Spec small_case(SpecList *list, const FaultClass *kind, unsigned seed) {
    Error error;
    ASSERT_OK(random_case_draw(list, seed, fault_weights(kind), fault_activations(kind), &error));
    Spec spec = list->specs[0];
    spec.hidden = MIN(spec.hidden, LARGEST_SIZE);
    spec.intermediate = spec.tp > 1 ? spec.intermediate : MIN(spec.intermediate, LARGEST_SIZE);
    spec.top_k = MIN(spec.top_k, 3);
    spec.tokens = MIN(spec.tokens, MOST_TOKENS / 2);
    spec.nan_rows = MIN(spec.nan_rows, spec.tokens - 1);
    spec.call_count = 1;
    spec.calls[0] = 2 * spec.tokens;
    return spec;
}

START_TEST(random_faults_on_random_cases_are_mostly_named_and_never_misnamed) {
    int failed = 0, named = 0;
    for (unsigned seed = 0; seed < DRAWS; seed++) {
        SpecList list = {0};
        Fault fault = vary(FAULT_CLASSES[seed % FAULT_CLASS_COUNT], seed * 2654435761U);
        Spec spec = small_case(&list, fault.kind, seed);
        const char *diagnosis = diagnosis_of(&fault, &spec, &list.arena);
        failed += diagnosis != NULL;
        if (diagnosis && *diagnosis) {
            ck_assert_msg(strcmp(diagnosis, fault.kind->name) == 0, "seed %u: %s is called %s", seed, fault.kind->name,
                          diagnosis);
            named++;
        }
        spec_list_free(&list);
    }
    ck_assert_int_ge(failed, DRAWS / 4);
    ck_assert_int_ge(3 * named, 2 * failed);
}
END_TEST

TEST_MAIN(random_faults_on_random_cases_are_mostly_named_and_never_misnamed)
