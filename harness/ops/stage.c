/* The stages whose output is numbers: stage1, stage2, gemm and quantize. The layer's reference and judge serve them. */
#include "cases/coded/coded.h"
#include "harness/diagnosis/message.h"
#include "harness/judge/recipe_search.h"
#include "harness/ops/layer.h"
#include "harness/protocol/result.h"

#include <math.h>

static bool is_asked_by(const Spec *spec) {
    return spec->operation != OPERATION_MOE && operation_has(spec->operation, STEPS_QUANTIZE);
}

/* Codes are judged by what they stand for, so any code and scale that give the right value pass. */
static bool read_codes(Answer *answer, Error *why) {
    const Layer *layer = &answer->record.layer;
    Tensor tensor_scale = {"x_scale", DTYPE_F32, 0,
                           .data = layer_has(layer, STEP_FIRST_GEMM) ? &layer->mid_scale : &layer->x_scale};
    Coded coded = {message_tensor(answer->result, "codes"),
                   message_tensor(answer->result, "scales"),
                   .tensor_scale = layer->activations->has_tensor_scale ? &tensor_scale : NULL,
                   .experts = 1,
                   .matrices = 1,
                   .rows = answer->record.batch.tokens * layer->top_k,
                   .columns = layer->intermediate};
    const Format *format = NULL;
    if (!coded.codes || !coded.scales)
        return FAIL(why, "the result needs the tensors 'codes' and 'scales'");
    if (coded.rows && !coded_choose(&coded, 1, ACTIVATION_FORMATS, layer->activations, "activations", &format, why))
        return false;
    uint16_t *y = ARENA_NEW(&answer->arena, uint16_t, (size_t)coded.rows * coded.columns);
#pragma omp parallel for if (coded.rows > 64)
    for (int row = 0; row < (y ? coded.rows : 0); row++)
        for (int i = 0; i < coded.columns; i++)
            y[(size_t)row * coded.columns + i] = half_from_double(layer->dtype, coded_value(&coded, row, i));
    answer->record.y = y;
    return y || FAIL_NO_MEMORY(why);
}

/* Kernels do not write the row of a route that adds nothing here. */
static bool clear_absent_routes(Answer *answer, Error *why) {
    CallRecord *record = &answer->record;
    const Layer *layer = &record->layer;
    size_t routes = (size_t)record->batch.tokens * layer->top_k, width = layer_output_width(layer) / layer->top_k;
    uint16_t *y = arena_copy(&answer->arena, record->y, routes * width * sizeof *y);
    for (size_t route = 0; y && route < routes; route++)
        if (layer_local_expert(layer, record->batch.ids[route]) < 0)
            memset(y + route * width, 0, width * sizeof *y);
    record->y = y;
    return y || FAIL_NO_MEMORY(why);
}

static bool read_output(Answer *answer, Error *why) {
    Layer *layer = &answer->record.layer;
    layer->returns_codes = layer->operation == OPERATION_STAGE1 && message_tensor(answer->result, "codes");
    bool has_codes = layer->returns_codes || layer->operation == OPERATION_QUANTIZE;
    return result_read_activations(answer->result, &answer->record, why) &&
           (has_codes ? read_codes(answer, why) : result_read_y(answer->result, &answer->record, why)) &&
           (layer->operation == OPERATION_STAGE2 || clear_absent_routes(answer, why));
}

/* The zoo's faults are a layer's, so all that can be replayed is other recipes. */
static bool explain(OpRun *run, Error *error) {
    Trial *trial = run->trial;
    ResultRow *row = &trial->row;
    const CallRecord *failed = trial->calls;
    while (failed < trial->calls + trial->call_count && failed->cause != row->cause)
        failed++;
    if (row->cause == CAUSE_NONE || failed == trial->calls + trial->call_count || run->skip_diagnosis)
        return layer_op_distrust(run, error);
    Recipe recipe;
    bool fits = false;
    if (!is_beyond_rounding(&failed->layer, row->rms_error) &&
        !recipe_that_fits(&(Call){.layer = &failed->layer, .batch = &failed->batch}, failed->y, failed->outside,
                          data_shows_drift(run->spec->data), &recipe, &fits, error))
        return false;
    Text text = {0};
    text_printf(&text, "%s It is ", row->message);
    describe_calls(trial->calls, trial->call_count, &text);
    if (!isnan(row->rms_error))
        text_printf(&text, ", by %.3g%% RMS with a gain of %.4f", 100 * row->rms_error, 1 + row->gain);
    if (fits) {
        text_printf(&text, ". It would fit the recipe ");
        recipe_format(&recipe, &text);
    }
    row->message = text.failed ? NULL : arena_printf(&trial->arena, "%s.", text.data);
    text_free(&text);
    return (row->message || FAIL_NO_MEMORY(error)) && layer_op_distrust(run, error);
}

const Op OP_STAGE = {.is_asked_by = is_asked_by,
                     .open = layer_op_open,
                     .request = layer_op_request,
                     .prepare = layer_op_prepare,
                     .read = read_output,
                     .has_total_error = true,
                     .check = layer_op_check,
                     .explain = explain};
