// A kernel as ptx_load.c reads it and ptx_run.c runs it.
#ifndef PTX_CODE_H
#define PTX_CODE_H

#include "ptx.h"

enum { MOST_OPERANDS = 5, MOST_SLOTS = 2048 };

// Every operand is a slot, of which each thread has its own copy. These come first. Registers and
// constants follow.
enum { THREAD, THREADS, BLOCK, BLOCKS, ALWAYS, FIRST_PARAMETER };

struct warp;
struct instruction;

// The letters of `operands` say what each is: a register or constant of 16, 32 or 64 bits (h, r,
// d), a predicate (p), a constant offset (o) or a label (l).
struct opcode {
    // With `_` for `.`.
    const char *name, *operands;
    // NULL for a branch.
    void (*run)(struct warp *, const struct instruction *);
};

// Ends with a NULL name.
extern const struct opcode ptx_opcodes[];

struct instruction {
    const struct opcode *opcode;
    // A branch is taken if this slot is not 0.
    unsigned guard;
    // Slots, or the index of a branch's target.
    unsigned operand[MOST_OPERANDS + 1];
};

struct ptx_kernel {
    char name[128];
    unsigned parameters, slots, length;
    uint64_t initial[MOST_SLOTS];
    struct instruction *code;
    struct ptx_kernel *next;
};

#endif
