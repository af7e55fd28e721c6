// What has no counterpart on the host: lanes, LDS, atomics, matrix instructions and calls. The compiler chooses the
// instructions where it can, and plain loops say what they must give.
#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>

namespace {

constexpr int THREADS = 192, GROUPS = 5, COUNT = THREADS * GROUPS;
int failures;

#define EXPECT(condition) (void)((condition) || (failures++, printf("line %d: %s\n", __LINE__, #condition)))

template <typename T> T *allocate(int count) {
    T *memory = nullptr;
    EXPECT(hipMallocManaged(&memory, count * sizeof(T)) == hipSuccess &&
           hipMemset(memory, 0, count * sizeof(T)) == hipSuccess);
    return memory;
}

__host__ __device__ int value_at(int index) {
    return int(unsigned(index) * 2654435761U >> 28) - 7;
}

__device__ int thread() {
    return __builtin_amdgcn_workitem_id_x();
}

__device__ int item() {
    return __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + thread();
}

// Built with the DPP strategy, the compiler scans each wave with row_shr, row_bcast and wave_shr, and adds once.
__global__ void scan(int *total, int *before) {
    if (item() % 7)
        before[item()] = __hip_atomic_fetch_add(total, value_at(item()), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

void test_scan() {
    int *total = allocate<int>(1), *before = allocate<int>(COUNT), sum = 0;
    scan<<<GROUPS, THREADS>>>(total, before);
    for (int i = 0; i < COUNT; i++) {
        EXPECT(i % 64 == 0 || i % 7 == 0 || (i - 1) % 7 == 0 || before[i] == before[i - 1] + value_at(i - 1));
        sum += i % 7 ? value_at(i) : 0;
    }
    EXPECT(*total == sum);
}

// The last workgroup to start is the one that all others wait for.
__global__ void wait_for_last(int *flag, int *seen) {
    if (item() == COUNT - 1)
        __hip_atomic_store(flag, 42, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
    __builtin_amdgcn_s_barrier();
    while (!(seen[item()] = __hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT))) {
    }
}

void test_waiting() {
    int *seen = allocate<int>(COUNT);
    wait_for_last<<<GROUPS, THREADS>>>(allocate<int>(1), seen);
    for (int i = 0; i < COUNT; i++)
        EXPECT(seen[i] == 42);
}

__global__ void add_floats(float *sum) {
    __builtin_amdgcn_global_atomic_fadd_f32(sum + thread() % 4, 1 / float(3 + item()));
}

// Workgroups run on threads, but their atomics round in the order of the grid.
void test_order_of_atomics() {
    constexpr int MANY = 300;
    float *sum = allocate<float>(4), wanted[4] = {};
    add_floats<<<MANY, 64>>>(sum);
    for (int i = 0; i < MANY * 64; i++)
        wanted[i % 4] += 1 / float(3 + i);
    for (int i = 0; i < 4; i++)
        EXPECT(sum[i] == wanted[i]);
}

__device__ int table[THREADS];

__device__ __attribute__((noinline)) int through_flat_pointer(const int *pointer, int index) {
    return pointer[index];
}

// One function reads LDS, global and private memory.
__global__ void read_everywhere(int *out) {
    extern __shared__ int shared[];
    int own[8];
    for (int i = 0; i < 8; i++)
        own[i] = i * thread();
    shared[thread()] = value_at(thread());
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    out[item()] = through_flat_pointer(shared, THREADS - 1 - thread()) + through_flat_pointer(table, thread()) +
                  through_flat_pointer(own, thread() % 8) + __builtin_amdgcn_ds_bpermute(4 * (thread() ^ 33), thread());
}

void test_address_spaces() {
    int *out = allocate<int>(COUNT), filled[THREADS];
    for (int i = 0; i < THREADS; i++)
        filled[i] = 1000 * i;
    EXPECT(hipMemcpyToSymbol(HIP_SYMBOL(table), filled, sizeof filled) == hipSuccess);
    read_everywhere<<<GROUPS, THREADS, sizeof filled>>>(out);
    for (int i = 0, t = 0; i < COUNT; t = ++i % THREADS)
        EXPECT(out[i] == value_at(THREADS - 1 - t) + 1000 * t + t % 8 * t + (t ^ 33));
}

template <typename T, int N> using Vector __attribute__((ext_vector_type(N))) = T;

// 32 × 32 × 8, with the layouts of AMD's matrix instruction calculator.
__global__ void multiply(float *out) {
    int run = thread() / 32, across = thread() % 32;
    Vector<_Float16, 4> a, b;
    for (int i = 0; i < 4; i++) {
        a[i] = value_at(across * 8 + 4 * run + i);
        b[i] = value_at(999 + across * 8 + 4 * run + i);
    }
    Vector<float, 16> sums = __builtin_amdgcn_mfma_f32_32x32x8f16(a, b, Vector<float, 16>(0.5F), 0, 0, 0);
    for (int i = 0; i < 16; i++)
        out[(8 * (i / 4) + 4 * run + i % 4) * 32 + across] = sums[i];
}

void test_matrix() {
    float *out = allocate<float>(32 * 32);
    multiply<<<1, 64>>>(out);
    for (int i = 0; i < 32 * 32; i++) {
        float wanted = 0.5F;
        for (int k = 0; k < 8; k++)
            wanted += float(value_at(i / 32 * 8 + k) * value_at(999 + i % 32 * 8 + k));
        EXPECT(out[i] == wanted);
    }
}

__global__ void cancel(float *out) {
    Vector<_Float16, 4> a = {1024, 1, -1024, 0}, b = {1024, 0x1p-8, 1024, 0};
    out[thread()] = __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, Vector<float, 4>(0.0F), 0, 0, 0)[0];
}

// The published rule cuts a product 24 bits below the largest.
void test_small_product_between_large(bool published) {
    float *out = allocate<float>(64);
    cancel<<<1, 64>>>(out);
    EXPECT(out[0] == (published ? 0 : 4 * 0x1p-8F));
}

void test_refusals() {
    EXPECT(hipGetLastError() == hipSuccess);
    multiply<<<1, 2048>>>(nullptr);
    EXPECT(hipGetLastError() == hipErrorInvalidConfiguration);
    EXPECT(hipMemset(allocate<int>(4), 0, 17) == hipErrorInvalidValue);
    hipModule_t module;
    EXPECT(hipModuleLoad(&module, "/nowhere.co") == hipErrorFileNotFound);
    EXPECT(hipModuleLoad(&module, "/proc/self/exe") == hipErrorNoBinaryForGpu);
    EXPECT(hipModuleLoadData(&module, "plain text, and long enough to be a header") == hipErrorInvalidImage);
}

} // namespace

int main(int argc, char **) {
    test_scan();
    test_waiting();
    test_order_of_atomics();
    test_address_spaces();
    test_matrix();
    test_small_product_between_large(argc > 1);
    test_refusals();
    return failures != 0;
}
