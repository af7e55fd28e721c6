#include "kernels/aiter_asm/launch.h"

#include "base/files.h"
#include "kernels/aiter_asm/recipes.h"
#include "kernels/aiter_asm/stage1.h"

#include <hip/hip_runtime_api.h>

/* Declines, and returns NULL, if no object takes the call. */
static const Object *choose(const AiterAsm *self, MoecheckRequest *request, const MoecheckLayer *layer, int tokens) {
    Error error;
    Demand demand = {layer->intermediate,     tokens * layer->top_k,
                     layer->global_experts,   layer->top_k,
                     self->gpu.compute_units, self->skips_padding,
                     self->quantises_x,       layer->x_smooth ? SMOOTHING_BEFORE : SMOOTHING_NONE};
    const Object *object = self->named ? self->named : objects_choose(&self->objects, demand, &error);
    if (!object)
        moecheck_decline(request, "%s", error.message);
    else if (layer->intermediate % object->tile)
        moecheck_decline(request, "%s needs an intermediate size that is a multiple of %d, not %d", object->name,
                         object->tile, layer->intermediate);
    else if (layer->x_smooth && object->smoothing == SMOOTHING_NONE)
        moecheck_decline(request, "%s has no smooth quant", object->name);
    else
        return object;
    return NULL;
}

bool aiter_asm_load(void *state, MoecheckRequest *request, const MoecheckLayer *layer) {
    AiterAsm *self = state;
    Error error;
    if (!objects_read(&self->objects, self->folder, layer, &error))
        return moecheck_decline(request, "cannot read this version's list of objects: %s", error.message);
    if (!self->objects.count)
        return moecheck_decline(
            request, "aiter lists no object on this arch for weights=%s,activations=%s,dtype=%s,glu=%s,weight_at=%s",
            layer->weights, layer->activations, layer->dtype, layer->glu, layer->weight_at);
    const Family *family = self->objects.objects->kind->family;
    if (!family_accepts(family, request, layer))
        return false;
    const char *name = moecheck_option(request, "object");
    if (name && !(self->named = objects_find(&self->objects, name, &error)))
        return moecheck_decline(request, "opt.object: %s", error.message);
    const Object *likely = choose(self, request, layer, 1);
    if (!likely)
        return false;
    object_declare_recipe(likely, self->gpu.fnuz, request);
    return weights_upload(&self->stored, &self->gpu, request, layer, family);
}

static void unload_module(AiterAsm *self) {
    if (self->loaded)
        (void)hipModuleUnload(self->module);
    self->loaded = NULL;
}

void aiter_asm_unload(void *state) {
    AiterAsm *self = state;
    unload_module(self);
    arena_free(&self->objects.arena);
    self->objects = (ObjectList){0};
    self->named = NULL;
}

static hipError_t find_function(AiterAsm *self, const Object *object, hipFunction_t *function) {
    if (self->loaded != object) {
        unload_module(self);
        hipError_t status = hipModuleLoad(&self->module, object->path);
        if (status != hipSuccess)
            return status;
        self->loaded = object;
    }
    return hipModuleGetFunction(function, self->module, object->symbol);
}

static hipError_t start(hipFunction_t function, const Launch *launch, void *arguments, size_t size) {
    void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, arguments, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     HIP_LAUNCH_PARAM_END};
    return hipModuleLaunchKernel(function, launch->grid[0], launch->grid[1], launch->grid[2], WORKGROUP_SIZE, 1, 1, 0,
                                 NULL, NULL, extra);
}

static const char *run_layer(hipFunction_t function, Launch *launch, const Call *call) {
    hipError_t status = start(function, launch, &launch->arguments, sizeof launch->arguments);
    const void *y = launch->arguments.y.address;
    if (status == hipSuccess && y != call->batch->y)
        status = hipMemcpy(call->batch->y, y, (size_t)call->batch->tokens * call->layer->hidden * 2,
                           hipMemcpyDeviceToDevice);
    return status == hipSuccess ? NULL : hipGetErrorString(status);
}

static const char *run_stage1(hipFunction_t function, Launch *launch, const Call *call) {
    Stage1Arguments arguments;
    if (!stage1_arrange(&arguments, &launch->arguments, call))
        return "out of memory";
    hipError_t status = start(function, launch, &arguments, sizeof arguments);
    return status == hipSuccess ? stage1_collect(&arguments, call) : hipGetErrorString(status);
}

bool aiter_asm_run(void *state, MoecheckRequest *request, const MoecheckLayer *layer, const MoecheckBatch *batch) {
    AiterAsm *self = state;
    const Object *object = choose(self, request, layer, batch->tokens);
    if (!object)
        return false;
    moecheck_reply(request, "dispatch", "%s", object->name);
    object_declare_recipe(object, self->gpu.fnuz, request);
    if (!path_exists(object->path))
        return moecheck_fail(request, NULL, "aiter lists %s, but there is no such file", object->path);
    hipFunction_t function;
    hipError_t status = find_function(self, object, &function);
    if (status != hipSuccess)
        return moecheck_fail(request, NULL, "cannot load %s from %s: %s", object->symbol, object->path,
                             hipGetErrorString(status));
    Launch launch;
    Call call = {request, &self->gpu, layer, &self->stored, batch, object};
    if (!arguments_prepare(&launch, &call))
        return false;
    const char *reason = (kind_is_stage1(object->kind) ? run_stage1 : run_layer)(function, &launch, &call);
    return !reason || moecheck_fail(request, NULL, "the device cannot run %s: %s", object->name, reason);
}
