// A user's own HIP subject for bf16 layers. Before its MoE kernel it launches the small kernel that opt.probe names:
// with a flaw that leaves the layer's output right if opt.flawed=1, and otherwise its right twin.
#include <hip/hip_runtime.h>
#include <moecheck/subject_hip.h>

#include <cstring>

namespace {

constexpr int THREADS = 128, GROUPS = 2, WORDS = THREADS * GROUPS;

__device__ int thread() {
    return __builtin_amdgcn_workitem_id_x();
}

__device__ int group() {
    return __builtin_amdgcn_workgroup_id_x();
}

__device__ int item() {
    return group() * THREADS + thread();
}

__device__ void barrier() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// `from` holds -1 at the start, as its guard bands do.
#define PROBE(name) template <bool FLAWED> __global__ void name(const int *from, int *to)

PROBE(read_past_end) {
    to[item()] = from[item() + FLAWED];
}

PROBE(write_past_end) {
    to[item() + FLAWED] = from[item()];
}

PROBE(read_past_lds) {
    __shared__ volatile int shared[THREADS];
    shared[thread()] = 1;
    barrier();
    to[item()] = shared[thread() + (FLAWED ? -from[0] : 0)];
}

PROBE(no_barrier) {
    __shared__ volatile int shared[THREADS];
    shared[thread()] = thread() + 1;
    if (!FLAWED)
        barrier();
    to[item()] = shared[THREADS - 1 - thread()];
}

PROBE(no_wait) {
    int value;
    asm volatile(
        "v_mov_b32 %0, 0\n global_load_dword %0, %1, off\n s_waitcnt vmcnt(%3)\n global_store_dword %2, %0, off\n"
        "s_waitcnt vmcnt(0)"
        : "=&v"(value)
        : "v"(from + item()), "v"(to + item()), "n"(int(FLAWED))
        : "memory");
}

PROBE(shared_output) {
    to[FLAWED ? thread() : item()] = group();
}

// The twin's sum depends on the order too, but only through its roundings.
PROBE(plain_add) {
    float *sum = reinterpret_cast<float *>(to) + thread(), term = 1 / float(3 + item());
    if (FLAWED)
        to[thread()] = 3 * to[thread()] + group();
    else
        __builtin_amdgcn_global_atomic_fadd_f32(sum, term);
}

PROBE(wild) {
    to[item()] = from[FLAWED ? 1 << 25 : 0];
}

PROBE(endless) {
    while (*static_cast<const volatile int *>(from) == (FLAWED ? -1 : 0)) {
    }
}

PROBE(odd_instruction) {
    to[item()] = FLAWED ? int(9 * __builtin_amdgcn_cubeid(float(from[0]), 1, 2)) : 0;
}

PROBE(odd_modifier) {
    if (FLAWED)
        asm volatile("v_add_f32 %0, 1.0, 1.0 mul:2" : "=v"(to[item()]));
}

#define TWINS(name)                                                                                                    \
    {                                                                                                                  \
#name, {                                                                                                       \
            name<false>, name<true>                                                                                    \
        }                                                                                                              \
    }
const struct {
    const char *name;
    void (*twins[2])(const int *, int *);
} PROBES[] = {TWINS(read_past_end), TWINS(write_past_end),  TWINS(read_past_lds), TWINS(no_barrier),
              TWINS(no_wait),       TWINS(shared_output),   TWINS(plain_add),     TWINS(wild),
              TWINS(endless),       TWINS(odd_instruction), TWINS(odd_modifier)};

__device__ float dot(const __bf16 *a, const __bf16 *b, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += float(a[i]) * float(b[i]);
    return sum;
}

// A workgroup for each token. Both sizes are THREADS.
__global__ void layer(const __bf16 *w1, const __bf16 *w2, MoecheckBatch batch, int top_k) {
    __shared__ __bf16 mid[THREADS];
    const __bf16 *x = reinterpret_cast<const __bf16 *>(batch.x) + group() * THREADS;
    float sum = 0;
    for (int slot = group() * top_k; slot < (group() + 1) * top_k; slot++) {
        int expert = batch.topk_ids[slot];
        const __bf16 *gates = w1 + (2 * expert * THREADS + thread()) * THREADS;
        float gate = dot(gates, x, THREADS), up = dot(gates + THREADS * THREADS, x, THREADS);
        barrier();
        mid[thread()] = __bf16(gate / (1 + __builtin_amdgcn_exp2f(-1.44269504F * gate)) * up);
        barrier();
        sum += batch.topk_weights[slot] * dot(w2 + (expert * THREADS + thread()) * THREADS, mid, THREADS);
    }
    reinterpret_cast<__bf16 *>(batch.y)[item()] = __bf16(sum);
}

const __bf16 *w1, *w2;

bool load(void *, MoecheckRequest *request, const MoecheckLayer *loaded) {
    w1 = static_cast<const __bf16 *>(moecheck_upload(request, "w1", loaded->w1->data, loaded->w1->bytes));
    w2 = static_cast<const __bf16 *>(moecheck_upload(request, "w2", loaded->w2->data, loaded->w2->bytes));
    return w1 && w2;
}

bool run(void *, MoecheckRequest *request, const MoecheckLayer *loaded, const MoecheckBatch *batch) {
    const char *name = moecheck_option(request, "probe");
    bool flawed = !strcmp(moecheck_option(request, "flawed"), "1");
    auto *from = static_cast<int *>(moecheck_allocate(request, "from", WORDS * sizeof(int)));
    auto *to = static_cast<int *>(moecheck_allocate(request, "to", WORDS * sizeof(int)));
    if (!from || !to || (!strcmp(name, "plain_add") && hipMemset(to, 0x3C, WORDS * sizeof(int)) != hipSuccess))
        return false;
    const char *also = getenv("ALSO") ? getenv("ALSO") : "";
    for (const auto &probe : PROBES)
        if (!strcmp(probe.name, name) || !strcmp(probe.name, also))
            probe.twins[flawed]<<<GROUPS, THREADS>>>(from, to);
    hipGraph_t graph;
    if (!strcmp(name, "odd_call") && flawed && hipGraphCreate(&graph, 0) != hipSuccess)
        return false;
    layer<<<batch->tokens, THREADS>>>(w1, w2, *batch, loaded->top_k - !strcmp(also, "wrong"));
    return true;
}

} // namespace

int main() {
    MoecheckSubject subject = {sizeof subject,        "flawed", "gfx942", "", nullptr,
                               moecheck_hip_memory(), nullptr,  load,     run};
    return moecheck_serve(&subject);
}
