#include "kernels/faults/classes.h"
#include "kernels/faults/misread.h"
#include "kernels/layouts/layout.h"
#include "tests/support/check_main.h"

#include <limits.h>

START_TEST(every_searched_value_survives_its_text) {
    for (const FaultClass *const *kind = FAULT_CLASSES; *kind; kind++)
        for (int i = 0; i < fault_setting_count(*kind); i++)
            for (int value = 0; value < (*kind)->settings[i].count; value++) {
                Fault fault = fault_default(*kind), parsed;
                fault.knobs[(*kind)->settings[i].knob] = (*kind)->settings[i].values[value];
                Text text = {0};
                Error error;
                fault_format(&fault, &text);
                ASSERT_OK(fault_parse(&parsed, text_string(&text), &error));
                ck_assert_ptr_eq(parsed.kind, *kind);
                for (int knob = 0; knob < KNOB_COUNT; knob++)
                    ck_assert_double_eq(parsed.knobs[knob], fault.knobs[knob]);
                text_free(&text);
            }
}
END_TEST

START_TEST(token_ranges_may_be_closed_open_or_single) {
    const struct {
        const char *text;
        int least, most;
    } cases[] = {{"gate-up-swap", 0, INT_MAX},
                 {"gate-up-swap:tokens=3-4", 3, 4},
                 {"gate-up-swap:tokens=7", 7, 7},
                 {"gate-up-swap:tokens=9-", 9, INT_MAX},
                 {"block-m-mismatch", 65, INT_MAX}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Fault fault;
        Error error;
        ASSERT_OK(fault_parse(&fault, cases[i].text, &error));
        ck_assert_int_eq(fault.min_tokens, cases[i].least);
        ck_assert_int_eq(fault.max_tokens, cases[i].most);
    }
}
END_TEST

START_TEST(bad_text_is_refused_by_name) {
    const char *const cases[][2] = {
        {"k-tail-droped", "did you mean 'k-tail-dropped'?"},
        {"k-tail-dropped:tile", "is not KEY=VALUE"},
        {"k-tail-dropped:factor=2", "unknown key 'factor'"},
        {"k-tail-dropped:tile=0", "tile"},
        {"k-tail-dropped:tile=33", "not a multiple of 2"},
        {"k-tail-dropped:gemm=3", "gemm"},
        {"k-tail-dropped:tokens=4-3", "tokens"},
        {"routed-scale-wrong:factor=nan", "factor"},
        {"scale-rule:rule=any", "rule"},
        {"", "unknown fault"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Fault fault;
        Error error;
        ck_assert_msg(!fault_parse(&fault, cases[i][0], &error), "%s", cases[i][0]);
        ASSERT_CONTAINS(error.message, cases[i][1]);
    }
}
END_TEST

enum { HIDDEN = 512, CHANNELS = 64 };

static uint8_t tag(int joined, int column) {
    return (uint8_t)((unsigned)(joined * HIDDEN + column) * 2654435761U >> 24);
}

/* Arranges gate and up as upstream does, and reads the result as row-major. */
static void check_against_upstream(Layout layout, Arrangement stored, bool of_scales) {
    static uint8_t plain[2 * CHANNELS * HIDDEN], arranged[sizeof plain];
    Layer layer = {.hidden = HIDDEN, .intermediate = CHANNELS, .weights = WEIGHTS_MXFP4};
    int columns = HIDDEN / (of_scales ? MX_BLOCK : 2);
    for (int i = 0; i < 2 * CHANNELS * columns; i++)
        plain[i] = tag(i / columns, i % columns);
    Error error;
    LayoutShape shape = {1, 2 * (size_t)CHANNELS, (size_t)columns, .gate_up = stored.order != ORDER_HALVES};
    ASSERT_OK(layout_apply(layout, shape, plain, arranged, &error));

    Misread misread;
    misread_init(&misread, &layer, stored, (Arrangement){ORDER_HALVES, TILING_PLAIN}, MX_BLOCK, of_scales);
    int differences = 0;
    for (int i = 0; i < 2 * CHANNELS * columns; i++) {
        int joined = i / columns, column = i % columns;
        WeightRow at = {0, joined < CHANNELS ? MATRIX_GATE : MATRIX_UP, joined % CHANNELS};
        differences += !misread_locate(&misread, &at, &column) ||
                       arranged[i] != tag(joined_row(at, ORDER_HALVES, CHANNELS), column);
    }
    ck_assert_msg(differences == 0, "%s: %d bytes differ", layout_name(layout), differences);
}

START_TEST(misreads_see_the_bytes_of_upstreams_layouts) {
    check_against_upstream(LAYOUT_CDNA4_SCALE, (Arrangement){ORDER_HALVES, TILING_CDNA4}, true);
    check_against_upstream(LAYOUT_A16W4_SCALE, (Arrangement){ORDER_RUNS16, TILING_CDNA4}, true);
    check_against_upstream(LAYOUT_GFX1250_SCALE_N32K4, (Arrangement){ORDER_PAIRS, TILING_N32K4}, true);
    check_against_upstream(LAYOUT_GFX1250_SCALE_N32K8, (Arrangement){ORDER_HALVES, TILING_N32K8}, true);
    check_against_upstream(LAYOUT_GFX1250_SCALE_TK, (Arrangement){ORDER_HALVES, TILING_N128K4}, true);
    check_against_upstream(LAYOUT_A16W4_WEIGHT, (Arrangement){ORDER_RUNS16, TILING_WEIGHTS}, false);
    check_against_upstream(LAYOUT_GFX1250_MOE_WEIGHT, (Arrangement){ORDER_PAIRS, TILING_WEIGHTS}, false);
}
END_TEST

TEST_MAIN(every_searched_value_survives_its_text, token_ranges_may_be_closed_open_or_single,
          bad_text_is_refused_by_name, misreads_see_the_bytes_of_upstreams_layouts)
