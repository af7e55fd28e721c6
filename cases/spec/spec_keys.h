/* The keys of a case: their names, and their values to and from text. A new key is one row in each table. */
#pragma once

#include "base/csv/csv_table.h"
#include "cases/spec/spec.h"

typedef enum {
    KEY_NAME,
    KEY_MODEL,
    KEY_KERNEL,
    KEY_EXPECT,
    KEY_OP, /* from here on, in the order of the canonical text */
    KEY_HIDDEN,
    KEY_INTERMEDIATE,
    KEY_EXPERTS,
    KEY_TOP_K,
    KEY_TOKENS,
    KEY_WEIGHTS,
    KEY_ACTIVATIONS,
    KEY_DTYPE,
    KEY_SMOOTH,
    KEY_GLU,
    KEY_ALPHA,
    KEY_LIMIT,
    KEY_BETA,
    KEY_GATE_CAP,
    KEY_UP_CAP,
    KEY_BIAS,
    KEY_WEIGHT_AT,
    KEY_SCORING,
    KEY_RENORMALIZE,
    KEY_ROUTED_SCALE,
    KEY_EXPERT_GROUPS,
    KEY_KEPT_GROUPS,
    KEY_SORT_BLOCK,
    KEY_SHARED,
    KEY_TP,
    KEY_EP,
    KEY_RANK,
    KEY_REDUCE,
    KEY_ROUTING,
    KEY_CALLS,
    KEY_REPEATS,
    KEY_NAN_ROWS,
    KEY_NAN_ROWS_ZEROED,
    KEY_EXPECT_DISPATCH,
    KEY_CHECKPOINT,
    KEY_LAYER,
    KEY_UNSUPPORTED,
    KEY_DATA,
    KEY_SEED,
    KEY_COUNT
} SpecKey;

/* Indexed by SpecKey; ends with {0}. */
extern const CsvColumn SPEC_KEY_NAMES[];

/* By default one call comes before the case's own, with this many more tokens. */
enum { EARLIER_CALL_EXCESS = 9 };

/* Sets a key from one trimmed value, which a text key goes on pointing to. */
bool spec_key_set(Spec *spec, SpecKey key, const char *value, NumberStyle numbers, Error *error);
/* Files from before the keys `dtype` and `op` existed use those columns for remarks, such as w4a8 or fused_moe. */
bool spec_value_is_remark(int column, const char *cell);
/* Whether its value is free text, in which spaces and letter case count. */
bool spec_key_is_text(SpecKey key);
/* Whether the case's operation has a use for it. */
bool spec_key_matters(const Spec *spec, SpecKey key);
bool spec_keys_in_range(const Spec *spec, Error *error);

/* In a value, %2C stands for a comma, %7C for a bar and so on. Any other % is itself. */
void spec_append_escaped(Text *text, const char *value);
void spec_unescape(char *value);
