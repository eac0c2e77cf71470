// Runs kernels. The threads of a warp take each instruction together, which shares its decoding.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ptx_code.h"

enum { LANES = 128, CACHED_SPANS = 4 };

struct warp {
    const struct ptx_kernel *kernel;
    bool wrongly;
    // The lanes that are at the current instruction.
    unsigned active, lane[LANES];
    struct span spans[CACHED_SPANS];
    unsigned misses;
    uint64_t slot[][LANES];
};

#define EACH_LANE(name)                                                                            \
    for (unsigned i = 0, name; i < warp->active && (name = warp->lane[i], true); i++)
#define OPERAND(index) warp->slot[instruction->operand[index]][lane]

// `f32(bits)` is a real, and `of_f32(real)` its bits.
#define REAL(name, type, integer)                                                                  \
    union name {                                                                                   \
        type real;                                                                                 \
        integer bits;                                                                              \
    };                                                                                             \
    static type name(uint64_t bits) { return (union name){.bits = bits}.real; }                    \
    static uint64_t of_##name(type real) { return (union name){.real = real}.bits; }
REAL(f16, _Float16, uint16_t)
REAL(f32, float, uint32_t)
REAL(f64, double, uint64_t)

static uint32_t u32(uint64_t bits) { return bits; }
static int32_t s32(uint64_t bits) { return bits; }
static uint64_t u64(uint64_t bits) { return bits; }
static int64_t s64(uint64_t bits) { return bits; }

// A GPU makes one NaN of 32 bits, whatever went in. An x86 processor keeps the payload.
static uint64_t result_f32(float real) { return isnan(real) ? 0x7fffffff : of_f32(real); }

static uint64_t field(uint64_t position, uint64_t length) {
    if (length == 0 || position + length > 32) violation("PTX names bits outside a register");
    return ((UINT64_C(1) << length) - 1) << position;
}

static uint64_t quotient(uint64_t a, uint64_t b) {
    if (b == 0) violation("a kernel divides by zero");
    return a / b;
}

// Each instruction that computes its first operand from the others: a, b, c and d.
// clang-format off
#define ORDERED(X, type, operands) \
    X(setp_lt_##type, operands, type(a) < type(b)) \
    X(setp_gt_##type, operands, type(a) > type(b)) \
    X(setp_eq_##type, operands, type(a) == type(b))
#define INTEGER(X, type, operands, cut) \
    X(add_##type, operands, cut(a + b)) \
    X(mul_lo_##type, operands, cut(a * b))
#define ROUNDED(X, type, operands, result) \
    X(add_rn_##type, operands, result(type(a) + type(b))) \
    X(sub_rn_##type, operands, result(type(a) - type(b))) \
    X(mul_rn_##type, operands, result(type(a) * type(b)))
#define LOGIC(X, type, operands) \
    X(and_##type, operands, a & b) \
    X(or_##type, operands, a | b) \
    X(xor_##type, operands, a ^ b)
#define COMPUTATIONS(X) \
    ORDERED(X, u32, "prr") ORDERED(X, s32, "prr") ORDERED(X, f32, "prr") \
    ORDERED(X, u64, "pdd") ORDERED(X, s64, "pdd") ORDERED(X, f64, "pdd") \
    INTEGER(X, u32, "rrr", u32) INTEGER(X, s32, "rrr", u32) \
    INTEGER(X, u64, "ddd", u64) INTEGER(X, s64, "ddd", u64) \
    ROUNDED(X, f32, "rrr", result_f32) ROUNDED(X, f64, "ddd", of_f64) \
    LOGIC(X, pred, "ppp") LOGIC(X, b32, "rrr") LOGIC(X, b64, "ddd") \
    X(setp_ne_u32, "prr", a != b) \
    X(setp_ne_u64, "pdd", a != b) \
    X(setp_ge_u64, "pdd", a >= b) \
    X(setp_nan_f32, "prr", isnan(f32(a)) || isnan(f32(b))) \
    X(selp_b32, "rrrp", c ? a : b) \
    X(selp_b64, "dddp", c ? a : b) \
    X(sub_u64, "ddd", a - b) \
    X(mad_lo_u64, "dddd", a * b + c) \
    X(div_u64, "ddd", quotient(a, b)) \
    X(shl_b32, "rrr", b < 32 ? u32(a << b) : 0) \
    X(shr_u32, "rrr", b < 32 ? a >> b : 0) \
    X(shr_u64, "ddr", b < 64 ? a >> b : 0) \
    X(bfe_u32, "rrrr", (a & field(b, c)) >> b) \
    X(bfe_s32, "rrrr", u32(s32((a & field(b, c)) << (32 - b - c)) >> (32 - c))) \
    X(bfi_b32, "rrrrr", (b & ~field(c, d)) | (a << c & field(c, d))) \
    X(ld_param_u64, "dd", a) \
    X(mov_u32, "rr", a) \
    X(mov_u64, "dd", a) \
    X(mov_b64, "drr", a | b << 32) \
    X(cvt_u64_u32, "dr", a) \
    X(cvt_u32_u16, "rh", a) \
    X(cvt_u16_u32, "hr", (uint16_t)a) \
    X(cvt_f32_f16, "rh", result_f32(f16(a))) \
    X(cvt_rn_f16_f32, "hr", of_f16(f32(a)))

// Each shape of load and store: the bytes of a number, how many, and their registers.
#define ACCESSES(X) \
    X(u8, 1, 1, "r") X(u16, 2, 1, "r") X(u32, 4, 1, "r") X(u64, 8, 1, "d") \
    X(v4_u32, 4, 4, "rrrr") X(v2_u64, 8, 2, "dd")
// clang-format on

#define DEFINE(name, operands, result)                                                             \
    static void name(struct warp *warp, const struct instruction *instruction) {                   \
        EACH_LANE(lane) {                                                                          \
            __attribute__((unused)) uint64_t a = OPERAND(1), b = OPERAND(2), c = OPERAND(3),       \
                                             d = OPERAND(4);                                       \
            OPERAND(0) = (result);                                                                 \
        }                                                                                          \
    }
COMPUTATIONS(DEFINE)
#undef DEFINE

static inline char *reach(struct warp *warp, uint64_t address, unsigned bytes) {
    const char *name = warp->kernel->name;
    if (address % bytes)
        violation("%s: %u bytes at %#" PRIx64 " are misaligned", name, bytes, address);
    struct span *span = warp->spans, *last = span + CACHED_SPANS;
    while (span < last && (address < span->start || address >= span->end)) span++;
    if (span == last) {
        span = &warp->spans[warp->misses++ % CACHED_SPANS];
        *span = kernel_span(address);
    }
    if (span->end - address < bytes)
        violation("%s: %u bytes at %#" PRIx64 " overrun their allocation", name, bytes, address);
    return span->bytes + (address - span->start);
}

// The host is little-endian, as a GPU is.
#define DEFINE(shape, bytes, count, registers)                                                     \
    static void ld_global_##shape(struct warp *warp, const struct instruction *instruction) {      \
        EACH_LANE(lane) {                                                                          \
            const char *from = reach(warp, OPERAND(count) + OPERAND(count + 1), bytes * count);    \
            for (int k = 0; k < count; k++) {                                                      \
                uint64_t value = 0;                                                                \
                memcpy(&value, from + k * bytes, bytes);                                           \
                OPERAND(k) = value;                                                                \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    static void st_global_##shape(struct warp *warp, const struct instruction *instruction) {      \
        EACH_LANE(lane) {                                                                          \
            char *to = reach(warp, OPERAND(0) + OPERAND(1), bytes * count);                        \
            for (int k = 0; k < count; k++) memcpy(to + k * bytes, &OPERAND(2 + k), bytes);        \
            *to ^= warp->wrongly;                                                                  \
        }                                                                                          \
    }
ACCESSES(DEFINE)
#undef DEFINE

#define COMPUTATION(name, operands, result) {#name, operands, name},
#define ACCESS(shape, bytes, count, registers)                                                     \
    {"ld_global_" #shape, registers "do", ld_global_##shape},                                      \
        {"st_global_" #shape, "do" registers, st_global_##shape},
const struct opcode ptx_opcodes[] = {COMPUTATIONS(COMPUTATION) ACCESSES(ACCESS){"bra", "l", NULL},
                                     {NULL, NULL, NULL}};

// Lanes that have parted meet again, because those furthest behind always run first.
static void run_warp(struct warp *warp, unsigned lanes) {
    const struct ptx_kernel *kernel = warp->kernel;
    unsigned position[LANES] = {0};
    for (;;) {
        unsigned at = kernel->length;
        for (unsigned lane = 0; lane < lanes; lane++)
            if (position[lane] < at) at = position[lane];
        if (at == kernel->length) return;
        warp->active = 0;
        for (unsigned lane = 0; lane < lanes; lane++)
            if (position[lane] == at) warp->lane[warp->active++] = lane;
        // The last instruction is `ret`, which is a branch past the end.
        const struct instruction *next = &kernel->code[at];
        for (; next->opcode->run; next++, at++) next->opcode->run(warp, next);
        EACH_LANE(lane) position[lane] = warp->slot[next->guard][lane] ? next->operand[0] : at + 1;
    }
}

static void fill(struct warp *warp, unsigned slot, uint64_t value) {
    for (unsigned lane = 0; lane < LANES; lane++) warp->slot[slot][lane] = value;
}

void ptx_run(const struct ptx_kernel *kernel, const unsigned grid[3], const unsigned block[3],
             void *const parameters[], bool wrongly) {
    if (grid[1] != 1 || grid[2] != 1 || block[1] != 1 || block[2] != 1)
        violation("%s: the stand-in runs only grids of one dimension", kernel->name);
    struct warp *warp = malloc(sizeof *warp + kernel->slots * sizeof warp->slot[0]);
    if (!warp) violation("%s: no memory for its registers", kernel->name);
    *warp = (struct warp){.kernel = kernel, .wrongly = wrongly};
    for (unsigned slot = 0; slot < kernel->slots; slot++) fill(warp, slot, kernel->initial[slot]);
    for (unsigned i = 0; i < kernel->parameters; i++)
        fill(warp, FIRST_PARAMETER + i, *(const uint64_t *)parameters[i]);
    fill(warp, THREADS, block[0]);
    fill(warp, BLOCKS, grid[0]);
    // Backwards, since a GPU promises no order.
    for (unsigned number = grid[0]; number-- > 0;) {
        fill(warp, BLOCK, number);
        for (unsigned first = 0; first < block[0]; first += LANES) {
            for (unsigned lane = 0; lane < LANES; lane++) warp->slot[THREAD][lane] = first + lane;
            run_warp(warp, block[0] - first < LANES ? block[0] - first : LANES);
        }
    }
    free(warp);
}
