#include "base/csv/csv_table.h"
#include "base/numeric.h"
#include "ref/format/rounding.h"
#include "tests/support/check_main.h"

#include <stdlib.h>

static void read_table(CsvTable *table, const char *name, const char *kind, const CsvColumn *columns) {
    Error error;
    ASSERT_OK(
        csv_table_read(table, vector_path("formats/%s_%s.csv", name, kind), &(CsvSchema){.columns = columns}, &error));
    ck_assert_uint_ge(table->rows, 16);
}

static unsigned hex_cell(const CsvTable *table, size_t row, int column) {
    return (unsigned)strtoul(csv_table_text(table, row, column), NULL, 16);
}

static bool same_value(double a, double b) {
    return isnan(a) ? isnan(b) : a == b && signbit(a) == signbit(b);
}

START_TEST(every_code_decodes_as_upstream_does) {
    for (Element element = 0; ELEMENTS[element].name; element++) {
        bool is_scale = element == ELEMENT_E8M0;
        if (ELEMENTS[element].bits > 8 || element_is_integer(element))
            continue;
        CsvTable table;
        read_table(&table, ELEMENTS[element].name, "decode", (CsvColumn[]){{.name = "code"}, {.name = "value"}, {0}});
        for (size_t row = 0; row < table.rows; row++) {
            unsigned code = hex_cell(&table, row, 0);
            double value = is_scale ? e8m0_decode(code) : element_decode(element, code);
            ck_assert_msg(same_value(value, strtod(csv_table_text(&table, row, 1), NULL)), "%s code %#x", table.path,
                          code);
            ck_assert(!is_scale || e8m0_encode((float)value) == code);
        }
        csv_table_free(&table);
    }
}
END_TEST

static void check_encoding(Element element, float value, unsigned plain, unsigned saturated) {
    const char *name = ELEMENTS[element].name;
    if (isnan(value)) {
        ck_assert(ELEMENTS[element].kind == KIND_FINITE ||
                  isnan(element_decode(element, element_encode(element, value, TIES_EVEN, true))));
        return;
    }
    unsigned got = element_encode(element, value, TIES_EVEN, false);
    ck_assert_msg(got == plain, "%s of %a is %#x, not %#x", name, value, got, plain);
    ck_assert_msg(element_encode(element, value, TIES_EVEN, true) == saturated, "saturated %s of %a", name, value);
    /* The reference rounds with these faster forms. */
    ck_assert_msg(round_to_grid(grid_of(element, TIES_EVEN), value) == element_decode(element, saturated),
                  "%s grid at %a", name, value);
    ck_assert(round_to_grid(grid_of(element, TIES_AWAY), value) ==
              element_decode(element, element_encode(element, value, TIES_AWAY, true)));
    if (ELEMENTS[element].bits < 16)
        return;
    ck_assert(half_from_double(element, value) == plain);
    ck_assert(same_value(half_to_float(element, plain), element_decode(element, plain)));
    ck_assert(isinf(value) || (float)round_half(half_of(element), value) == half_to_float(element, plain));
    unsigned truncated = saturated - (fabs(element_decode(element, saturated)) > fabsf(value));
    ck_assert(isinf(value) || truncate_half(half_of(element), value) == element_decode(element, truncated));
}

START_TEST(every_value_encodes_as_upstream_does) {
    for (Element element = 0; !element_is_integer(element); element++) {
        CsvTable table;
        read_table(&table, ELEMENTS[element].name, "encode",
                   (CsvColumn[]){{.name = "f32_bits"}, {.name = "code"}, {.name = "code_sat"}, {0}});
        for (size_t row = 0; row < table.rows; row++) {
            uint32_t bits = hex_cell(&table, row, 0);
            float value;
            memcpy(&value, &bits, sizeof value);
            check_encoding(element, value, hex_cell(&table, row, 1), hex_cell(&table, row, 2));
        }
        csv_table_free(&table);
    }
}
END_TEST

CONFORMANCE_MAIN(every_code_decodes_as_upstream_does, every_value_encodes_as_upstream_does)
