#include "kernels/emulator/loader/spelling.h"

#include "base/numeric.h"
#include "kernels/emulator/isa/opcodes.h"

#include <stdio.h>
#include <string.h>

typedef struct {
    const char *from, *to;
} Change;

// clang-format off
static const Change IN_LINES[] = {
    {"_e32 ", " "}, {"_dpp ", " "}, {"_e64 ", " "}, {"_sdwa ", " "},
    /* Of the hints for caches, only two matter: whether an atomic returns, and whether other workgroups see it. */
    {"th:TH_ATOMIC_RETURN", "sc0"}, {"th:TH_ATOMIC_NT_RETURN", "sc0"}, {"scope:SCOPE_DEV", "sc1"},
    {"scope:SCOPE_SYS", "sc1"}, {"scope:SCOPE_SE", ""}, {" nv", ""}, {" slc", ""}, {" glc", " sc0 sc1"},
    {"matrix_a_reuse", ""}, {"matrix_b_reuse", ""}, {"matrix_a_fmt", "cbsz"}, {"matrix_b_fmt", "blgp"},
    {"MATRIX_FMT_FP8", "0"}, {"MATRIX_FMT_BF8", "1"}, {"MATRIX_FMT_FP6", "2"}, {"MATRIX_FMT_BF6", "3"},
    {"MATRIX_FMT_FP4", "4"}, {"MATRIX_SCALE_ROW", ""}, {"row_share", "row_newbcast"},
    {"s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", "s_nop"},
};

/* They apply in this order. */
static const Change IN_MNEMONICS[] = {
    {"v_dual_", "v_"}, {"v_s_", "v_"}, {"_nc_", "_"}, {"_num_", "_"}, {"pk_rtz", "pkrtz"},
    {"add_co_ci", "addc_co"}, {"sub_co_ci", "subb_co"}, {"subrev_co_ci", "subbrev_co"}, {"v_mad_co", "v_mad"},
    {"s_add_co", "s_add"}, {"s_addc_co", "s_addc"}, {"s_addk_co", "s_addk"}, {"s_sub_co", "s_sub"}, {"s_subb_co", "s_subb"},
    {"_not0", "n1"}, {"_not1", "n2"}, {"bitop2", "bitop3"}, {"_pc_i64", "pc_b64"},
    {"s_ctz", "s_ff1"}, {"s_clz_i32_u", "s_flbit_i32_b"}, {"s_cls", "s_flbit"},
    {"v_ctz_i32", "v_ffbl"}, {"v_clz_i32", "v_ffbh"}, {"v_cls", "v_ffbh"},
    {"ds_load", "ds_read"}, {"ds_storexchg", "ds_wrxchg"}, {"ds_store", "ds_write"}, {"_2addr_stride", "2st"}, {"_2addr", "2"},
    {"atomic_swap_b", "atomic_wrxchg_b"}, {"atomic_cmpswap_b", "atomic_cmpst_b"},
    {"load_u8", "load_ubyte"}, {"load_i8", "load_sbyte"}, {"load_u16", "load_ushort"}, {"load_i16", "load_sshort"},
    {"store_b8", "store_byte"}, {"store_d16_hi_b8", "store_byte_d16_hi"},
    {"store_b16", "store_short"}, {"store_d16_hi_b16", "store_short_d16_hi"},
    {"load_b32", "load_dword"}, {"load_b64", "load_dwordx2"}, {"load_b96", "load_dwordx3"}, {"load_b128", "load_dwordx4"},
    {"load_b256", "load_dwordx8"}, {"load_b512", "load_dwordx16"},
    {"store_b32", "store_dword"}, {"store_b64", "store_dwordx2"}, {"store_b96", "store_dwordx3"}, {"store_b128", "store_dwordx4"},
    {"x16f16", "x16_f16"}, {"x8f16", "x8_f16"}, {"x4f32", "x4_f32"}, {"x2f32", "x2_f32"}, {"bf16_1k", "_bf16"},
};
// clang-format on

static void apply(const Change *changes, size_t count, char text[LONGEST_LINE]) {
    for (const Change *change = changes; change < changes + count; change++)
        for (char *found = text; (found = strstr(found, change->from)); found += strlen(change->to)) {
            char rest[LONGEST_LINE];
            snprintf(rest, sizeof rest, "%s", found + strlen(change->from));
            if (snprintf(found, LONGEST_LINE - (found - text), "%s%s", change->to, rest) >=
                LONGEST_LINE - (found - text))
                return;
        }
}

void respell_line(char line[LONGEST_LINE]) {
    apply(IN_LINES, COUNT_OF(IN_LINES), line);
}

const Opcode *find_mnemonic(const char *mnemonic) {
    const Opcode *opcode = opcode_find(mnemonic);
    if (opcode)
        return opcode;
    char name[LONGEST_LINE];
    snprintf(name, sizeof name, "%s", mnemonic);
    apply(IN_MNEMONICS, COUNT_OF(IN_MNEMONICS), name);
    /* The scalar unit's floating-point instructions are the vector unit's, on one lane. */
    if (name[0] == 's' && (strstr(name, "_f32") || strstr(name, "_f16")))
        name[0] = 'v';
    return opcode_find(name);
}
