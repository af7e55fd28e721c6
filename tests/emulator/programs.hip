// Seeded straight-line and branching programs, each compiled for both the host and the GPU. Their results must have the
// same bits. A program runs once on values that differ by lane, and once on uniform ones, which use the scalar unit.
#include <hip/hip_runtime.h>

#include <cstdint>
#include <cstdio>
#include <tuple>
#include <type_traits>
#include <utility>

#define BOTH __host__ __device__ __attribute__((always_inline)) inline

namespace {

constexpr int WORDS = 6, STEPS = 24, PROGRAMS = 48, GROUPS = 64, THREADS = 96;

constexpr uint64_t mixed(uint64_t value) {
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 + 0x9E3779B97F4A7C15;
    value = (value ^ value >> 27) * 0x94D049BB133111EB;
    return value ^ value >> 31;
}

constexpr int choice(uint64_t seed, int purpose, int count) {
    return int(mixed(mixed(seed) + purpose) % count);
}

template <typename T> using Pair __attribute__((ext_vector_type(2))) = T;

template <typename T> BOTH T from_word(uint64_t word) {
    T value;
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
}

template <typename T> BOTH uint64_t to_word(T value) {
    uint64_t word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    return word;
}

// C leaves the bits of a NaN open, and the sign of the least of two zeros.
template <typename T> BOTH T settled(T value) {
    return value != value ? T(3) : value;
}

template <typename T> BOTH T least(T a, T b) {
    return a < b ? a : b;
}

template <typename T> BOTH T greatest(T a, T b) {
    return a > b ? a : b;
}

template <int KIND, typename T> BOTH T on_integers(T a, T b, T c) {
    using U = std::make_unsigned_t<T>;
    constexpr int BITS = 8 * sizeof(T);
    int shift = b & (BITS - 1);
    T divisor = b == 0 || b == T(-1) ? 7 : b;
    switch (KIND) {
    case 0: return a + b + c;
    case 1: return a - b;
    case 2: return U(a) * uint64_t(b) + c;
    case 3: return a / divisor;
    case 4: return a % divisor;
    case 5: return a / 11 + c % 24;
    case 6: return (a & b) | (~a & c);
    case 7: return (a ^ b) | (c & ~b);
    case 8: return a >> shift;
    case 9: return U(a) << shift | c;
    case 10: return U(a) >> shift | U(a) << (-shift & (BITS - 1));
    case 11: return T(U(a) << 3) >> 5;
    case 12: return least(least(a, b), c);
    case 13: return greatest(least(a, b), least(greatest(a, b), c));
    case 14: return a < 0 ? T(0) - a : a;
    case 15: return a >= b ? c : a;
    case 16: return __builtin_popcountll(U(a)) + b;
    case 17: return a ? __builtin_clzg(U(a)) + __builtin_ctzg(U(a)) : c;
    case 18: return __builtin_elementwise_bitreverse(a);
    case 19: return __builtin_elementwise_add_sat(a, b);
    case 20: return __builtin_elementwise_sub_sat(a, b);
    case 21: return T((int64_t(a) * int32_t(b)) >> (BITS / 2));
    // In 32 bits, since clang 22 drops the masks of a 64-bit product that it then adds to something.
    case 22: return uint32_t(a & 0xFFFFFF) * uint32_t(b & 0xFFFFFF) + (int32_t(c) >> 8) * (int32_t(b) >> 8);
    case 23: return T(__builtin_bswap64(a) >> (64 - BITS)) ^ (b & 0xFF00);
    case 24: return to_word(float(a)) >> 11;
    default: return a + T(-77777) < b || (c & 4) ? T(0x12345678F0F0F0F0) : T(-9);
    }
}

template <int KIND, typename T> BOTH uint64_t on_reals(T a, T b, T c, uint64_t word) {
    auto result = [](auto value) { return to_word(settled(value)); };
    T product = a * b;
    double bounded = __builtin_fabs(double(a)) < 0x1p31 ? double(a) : 5;
    switch (KIND) {
    case 0: return result(T(a + b));
    case 1: return result(T(c - product));
    case 2: return result(T(-__builtin_elementwise_abs(a) * T(0.5)));
    case 3:
    case 4: return result(T(a / b));
    case 5: return sizeof(T) > 2 ? result(__builtin_elementwise_fma(a, -b, c)) : result(product);
    case 6: return result(__builtin_elementwise_sqrt(__builtin_elementwise_abs(a)));
    case 7: return result(__builtin_elementwise_floor(a)) ^ result(__builtin_elementwise_ceil(b));
    case 8: return result(__builtin_elementwise_trunc(a)) ^ result(__builtin_elementwise_rint(b));
    case 9: return result(T(__builtin_fmax(double(settled(a)), double(settled(b))) + 0.0));
    case 10: return result(__builtin_elementwise_copysign(settled(a), settled(b)));
    case 11: return (a < b) + 2 * !(a >= c) + 4 * (b == c) + 8 * __builtin_isunordered(a, b);
    case 12: return __builtin_isinf(a) + 2 * __builtin_isnormal(b) + 4 * __builtin_issubnormal(c);
    case 13: return result(float(a)) ^ result(double(b));
    case 14: return result(_Float16(float(a)));
    case 15: return uint64_t(int64_t(bounded * 4096)) + uint32_t(int32_t(T(bounded) == a ? a : T(1)));
    case 16: return result(T(float(int32_t(word)))) ^ result(double(word));
    case 17: return result(__builtin_ldexpf(float(a), int8_t(word)));
    default: return result(T(T(product * T(1.375)) + T(-4)));
    }
}

template <int KIND, typename T> BOTH uint64_t on_pairs(Pair<T> a, Pair<T> b, Pair<T> c) {
    Pair<T> product = a.yx * b, sum = KIND % 4 == 0   ? a + b.yy
                                      : KIND % 4 == 1 ? product - c
                                      : KIND % 4 == 2 ? -a - c.yx
                                                      : product;
    return to_word(Pair<T>{settled(sum.x), settled(sum.y)});
}

using Types = std::tuple<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint32_t, int32_t, uint64_t, int64_t,
                         _Float16, float, float, double>;

template <uint64_t DRAW> BOTH uint64_t operation(uint64_t a, uint64_t b, uint64_t c) {
    using T = std::tuple_element_t<choice(DRAW, 0, std::tuple_size_v<Types>), Types>;
    if constexpr ((sizeof(T) == 2 || std::is_same_v<T, float>)&&choice(DRAW, 1, 5) == 0)
        return on_pairs<choice(DRAW, 2, 4), T>(from_word<Pair<T>>(a), from_word<Pair<T>>(b), from_word<Pair<T>>(c));
    else if constexpr (std::is_integral_v<T>)
        return to_word(on_integers<choice(DRAW, 2, 26)>(T(a), T(b >> 16), T(c)));
    else
        return on_reals<choice(DRAW, 2, 19)>(from_word<T>(a), from_word<T>(b), from_word<T>(c), c);
}

// The inputs are never overwritten, so that their special values reach every step.
template <uint64_t DRAW> BOTH void step(const uint64_t *in, uint64_t *out) {
    uint64_t &result = out[choice(DRAW, 3, WORDS)], a = in[choice(DRAW, 4, WORDS)], b = in[choice(DRAW, 5, WORDS)];
    uint64_t c = choice(DRAW, 6, 2) ? in[choice(DRAW, 7, WORDS)] : out[choice(DRAW, 7, WORDS)];
    if constexpr (choice(DRAW, 8, 8) == 0) {
        for (unsigned i = 0; i < (b >> 9 & 3); i++)
            result = result * 3 + operation<DRAW>(a + i, b, c);
    } else if constexpr (choice(DRAW, 8, 8) == 1) {
        out[c % WORDS] ^= operation<DRAW>(a, b, c); // an index that is not constant puts the array in scratch memory
    } else {
        result += operation<DRAW>(a, b, c);
    }
}

template <int PROGRAM, int... STEP>
BOTH void run_steps(const uint64_t *in, uint64_t *out, std::integer_sequence<int, STEP...>) {
    uint64_t words[WORDS] = {};
    (step<SEED * 1000000ULL + PROGRAM * 1000 + STEP>(in, words), ...);
    for (int i = 0; i < WORDS; i++)
        out[i] = words[i];
}

template <int PROGRAM> BOTH void program(const uint64_t *in, uint64_t *out) {
    run_steps<PROGRAM>(in, out, std::make_integer_sequence<int, STEPS>());
}

template <int PROGRAM> constexpr bool IS_UNIFORM = PROGRAM % 3 == 0;

template <int PROGRAM> __global__ void kernel(const uint64_t *__restrict__ in, uint64_t *__restrict__ out) {
    unsigned item = __builtin_amdgcn_workgroup_id_x();
    if (!IS_UNIFORM<PROGRAM>)
        item = item * THREADS + __builtin_amdgcn_workitem_id_x();
    program<PROGRAM>(in + WORDS * item, out + WORDS * item);
}

// Any bits, small numbers, and floats of each width whose exponents are at the ends of their range or near 0.
uint64_t input(uint64_t seed) {
    uint64_t bits = mixed(seed);
    const int widths[][2] = {{16, 10}, {32, 23}, {64, 52}};
    int kind = choice(seed, 1, 8);
    if (kind >= 6)
        return kind == 6 ? bits : uint64_t(int64_t(bits) >> choice(seed, 2, 64));
    auto [width, mantissa] = widths[kind % 3];
    uint64_t top = (uint64_t(1) << (width - 1 - mantissa)) - 1, near = choice(seed, 3, 3);
    uint64_t exponent = kind < 3 ? top / 2 - 2 + choice(seed, 2, 9) : choice(seed, 2, 2) ? near : top - near;
    bits &= ~(top << mantissa) & ~(choice(seed, 4, 3) ? 0 : (uint64_t(1) << (mantissa - choice(seed, 5, 3))) - 1);
    return bits | exponent << mantissa;
}

template <int PROGRAM> bool agrees(uint64_t *in, uint64_t *out) {
    int groups = IS_UNIFORM<PROGRAM> ? 8 * GROUPS : GROUPS, threads = IS_UNIFORM<PROGRAM> ? 1 : THREADS;
    kernel<PROGRAM><<<groups, threads>>>(in, out);
    if (hipGetLastError() != hipSuccess)
        return false;
    for (int item = 0; item < groups * threads; item++) {
        uint64_t wanted[WORDS];
        program<PROGRAM>(in + WORDS * item, wanted);
        for (int i = 0; i < WORDS; i++)
            if (wanted[i] != out[WORDS * item + i]) {
                printf("program %d, item %d, word %d: %016lx, not %016lx\n", PROGRAM, item, i, out[WORDS * item + i],
                       wanted[i]);
                return false;
            }
    }
    return true;
}

template <int... PROGRAM> int count_agreeing(uint64_t *in, uint64_t *out, std::integer_sequence<int, PROGRAM...>) {
    return (int(agrees<PROGRAM>(in, out)) + ...);
}

} // namespace

int main() {
    constexpr size_t COUNT = size_t(WORDS) * GROUPS * THREADS;
    uint64_t *in, *out;
    if (hipMallocManaged(&in, COUNT * sizeof *in) != hipSuccess ||
        hipMallocManaged(&out, COUNT * sizeof *out) != hipSuccess)
        return 2;
    for (size_t i = 0; i < COUNT; i++)
        in[i] = input(SEED * COUNT + i);
    int agreeing = count_agreeing(in, out, std::make_integer_sequence<int, PROGRAMS>());
    printf("%d of %d programs agree\n", agreeing, PROGRAMS);
    return agreeing != PROGRAMS;
}
