#include "harness/protocol/result.h"

#include "cases/tensor_types.h"

bool subject_recipe_parse(Recipe *recipe, const char *text, Error *error) {
    if (!recipe_parse(recipe, text, error))
        return FAIL_WITHIN(error, "the subject declared a recipe that cannot be read");
    return !recipe->exact || FAIL(error, "the subject declared the recipe 'exact', which no kernel can have");
}

bool result_read_activations(const Message *result, CallRecord *record, Error *error) {
    Layer *layer = &record->layer;
    if (layer->activations != ACTIVATIONS_AUTO)
        return true;
    const char *name = message_get(result, "activations");
    const Format *format = name ? format_find(ACTIVATION_FORMATS, name) : NULL;
    if (!format || format == ACTIVATIONS_AUTO || format_has_static_scale(format))
        return FAIL(error, "with activations=auto a result must name the dynamic format that it used, not '%.40s'",
                    name ? name : "");
    layer->activations = format;
    return layer_fits_format(layer, format) ||
           FAIL(error, "the result says %s activations, which need sizes that are multiples of %d", name,
                format->multiple);
}

bool result_read(const Message *result, const Recipe *loaded, const Recipe *imposed, CallRecord *record, Error *error) {
    record->declared = imposed ? *imposed : *loaded;
    const char *recipe = message_get(result, "recipe");
    return imposed || !recipe || !*recipe || subject_recipe_parse(&record->declared, recipe, error);
}

bool result_read_y(const Message *result, CallRecord *record, Error *error) {
    const Layer *layer = &record->layer;
    size_t rows = layer->operation == OPERATION_STAGE1 ? (size_t)layer->top_k : 1;
    size_t shape[] = {record->batch.tokens * rows, layer_output_width(layer) / rows};
    const Tensor *y = message_expect(result, "y", element_dtype(layer->dtype), 2, shape, error);
    record->y = y ? y->data : NULL;
    return y != NULL;
}
