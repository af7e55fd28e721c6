/* The state of a running kernel: its waves, their workgroups, and one run of the whole grid. */
#pragma once

#include "kernels/emulator/machine/findings.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct Group Group;
typedef struct Run Run;

/* Fields of the MODE register. */
enum {
    MODE_ROUNDING = 0xF,
    MODE_F32_DENORMALS_IN = 1 << 4,
    MODE_F32_DENORMALS_OUT = 1 << 5,
    MODE_OTHER_DENORMALS = 3 << 6,
    MODE_CLAMP_NAN = 1 << 8,
    MODE_IEEE = 1 << 9,
    MODE_SATURATE = 1 << 23,
};

/* Loads return in order within each of these, and s_waitcnt counts them. The last two are gfx1250's. */
typedef enum { QUEUE_VECTOR, QUEUE_LDS, QUEUE_SCALAR, QUEUE_ASYNC, QUEUE_TENSOR, QUEUE_COUNT } Queue;

/* gfx90a reaches scratch through a swizzled buffer descriptor, which starts so. */
#define SCRATCH_DESCRIPTOR (UINT64_C(0xFFFF) << 48)

typedef enum { WAVE_READY, WAVE_SLEEPING, WAVE_AT_BARRIER, WAVE_ENDED } WaveState;

struct Wave {
    _Alignas(64) Row vector[VECTOR_REGISTERS];
    uint32_t scalar[SCALAR_REGISTERS];
    uint32_t mode, barrier_signals;
    WaveState state;
    int index;
    bool scc, skips_vector;
    const Instruction *next;
    Group *group;
    const Dispatch *dispatch;
    uint8_t *scratch; /* each lane's in turn */
    Region *recent;
    struct InFlight *in_flight; /* NULL unless loads land late */
};

typedef uint64_t Combine(uint64_t old, uint64_t operand);

typedef struct {
    uint8_t *place;
    uint64_t operand;
    Combine *combine;
    int bytes;
} Update;

/* Atomics that wait for their workgroup's turn. */
typedef struct {
    Update *updates;
    size_t count, capacity;
    uint64_t low, high; /* around the addresses */
} Backlog;

struct Group {
    Run *run;
    uint64_t index, ticket;
    Wave *waves;
    int wave_count;
    uint8_t *lds;
    Backlog backlog;
    bool has_turn, gives_way;
    uint64_t polled[16]; /* addresses that it read coherently, and how often it came back to one */
    int repeated_polls;
    Group *next_parked;
};

/* What each lane of a memory instruction reaches. */
typedef struct {
    uint64_t address[LANES];
    uint8_t bytes[LANES]; /* 0 for a lane that reaches nothing */
    uint8_t *host[LANES];
} Access;

typedef enum { WAVES_IN_STEP, WAVES_FIRST_AHEAD, WAVES_LAST_AHEAD } WaveOrder;

/* One of the ways in which hardware may run a grid. All zero is the usual one. */
typedef struct {
    WaveOrder waves;
    bool groups_reversed, one_thread;
    uint32_t late_below; /* loads at lower addresses land as late as they may */
} Schedule;

/* Sees each access but for coherent reads, after it is made. */
typedef void Observer(void *context, const Wave *wave, const Instruction *instruction, const Access *access,
                      bool writes);

struct Run {
    const Dispatch *dispatch;
    Schedule schedule;
    Findings *findings;
    bool exact_bounds;   /* also saves each buffer in its `before`, at the first write */
    bool reports_bounds; /* needs one_thread */
    bool adds_commute;   /* floating-point atomics add their bits as integers, so that their order leaves no trace */
    Observer *observer;  /* optional; needs one_thread */
    void *observer_context;

    atomic_bool stopped, added_floats;
    _Atomic uint64_t atomics_returned; /* a hash of which lane was given which value */
    pthread_mutex_t lock;
    struct Turns *turns;
};

static inline uint64_t hash_step(uint64_t hash, uint64_t value) {
    hash = (hash ^ value) * UINT64_C(0x9E3779B97F4A7C15);
    return hash ^ hash >> 32;
}

static inline uint64_t wave_pair(const Wave *wave, int index) {
    return wave->scalar[index] | (uint64_t)wave->scalar[index + 1] << 32;
}

static inline void wave_set_pair(Wave *wave, int index, uint64_t value) {
    wave->scalar[index] = (uint32_t)value;
    wave->scalar[index + 1] = (uint32_t)(value >> 32);
}

/* The value of a scalar register, of a pair, or of a constant. */
static inline uint64_t wave_uniform(const Wave *wave, const Operand *operand) {
    if (operand->kind != OPERAND_SCALAR)
        return operand->bits;
    return operand->width > 1 ? wave_pair(wave, operand->index) : wave->scalar[operand->index];
}

static inline void wave_set_uniform(Wave *wave, const Operand *operand, uint64_t value) {
    if (operand->width > 1)
        wave_set_pair(wave, operand->index, value);
    else if (operand->width)
        wave->scalar[operand->index] = (uint32_t)value;
}

/* All ones if the lane's bit is set. Vector units have no 64-bit shift for 32-bit lanes. */
static inline uint32_t lane_is_in(uint64_t lanes, int lane) {
    return 0U - ((lane < 32 ? (uint32_t)lanes : (uint32_t)(lanes >> 32)) >> (lane & 31) & 1);
}

static inline void row_write(uint32_t *restrict row, const uint32_t *restrict values, uint64_t lanes) {
    if (lanes == UINT64_MAX)
        for (int lane = 0; lane < LANES; lane++)
            row[lane] = values[lane];
    else
        for (int lane = 0; lane < LANES; lane++)
            row[lane] ^= (row[lane] ^ values[lane]) & lane_is_in(lanes, lane);
}

/* Lane loops are compiled for each width of vector unit. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 12 && !defined(__SANITIZE_ADDRESS__)
#define LANE_LOOPS __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define LANE_LOOPS
#endif
