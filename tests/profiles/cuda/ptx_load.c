// Reads the part of PTX that Weft writes, one statement on each line, and refuses all else.
// Another test has NVIDIA's assembler check the syntax, so punctuation is only skipped.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx_code.h"

enum { MOST_WORDS = 3 * PTX_MOST_PARAMETERS + 3, MOST_LABELS = 256, BANKS = 4 };

struct ptx_module {
    struct ptx_kernel *kernels;
};

static const struct bank {
    char letter;
    const char *type, *prefix;
    uint64_t largest;
} banks[BANKS] = {{'p', ".pred", "%p", 1},
                  {'h', ".b16", "%h", UINT16_MAX},
                  {'r', ".b32", "%r", UINT32_MAX},
                  {'d', ".b64", "%rd", UINT64_MAX}};

// The state of the entry that is being read.
struct reader {
    struct ptx_kernel *kernel;
    struct {
        unsigned first, count;
    } registers[BANKS];
    // One more than the index of each label's instruction. Label 0 is the end.
    unsigned labels[MOST_LABELS];
};

static bool is(const char *word, const char *text) { return strcmp(word, text) == 0; }

// Whether `word` is `prefix`, a number below `limit`, and `suffix`.
static bool numbered(const char *word, const char *prefix, const char *suffix, unsigned limit,
                     unsigned *number) {
    size_t length = strlen(prefix);
    if (strncmp(word, prefix, length) != 0 || !isdigit(word[length])) return false;
    char *end;
    unsigned long value = strtoul(word + length, &end, 10);
    *number = value;
    return value < limit && is(end, suffix);
}

static bool read_constant(struct ptx_kernel *kernel, const char *word, uint64_t largest,
                          unsigned *slot) {
    char *end;
    uint64_t value = strtoull(word, &end, 0);
    if (*end || value > largest || kernel->slots == MOST_SLOTS) return false;
    *slot = kernel->slots++;
    kernel->initial[*slot] = value;
    return true;
}

static bool read_operand(struct reader *reader, const char *word, char letter, unsigned *slot) {
    static const char *const specials[] = {
        [THREAD] = "%tid.x", [THREADS] = "%ntid.x", [BLOCK] = "%ctaid.x", [BLOCKS] = "%nctaid.x"};
    unsigned number;
    if (letter == 'l') return numbered(word, "L", "", MOST_LABELS, slot);
    if (letter == 'o') return read_constant(reader->kernel, word, INT32_MAX, slot);
    for (*slot = THREAD; *slot <= BLOCKS; ++*slot)
        if (is(word, specials[*slot])) return letter == 'r';
    if (numbered(word, "p", "", reader->kernel->parameters, &number)) {
        *slot = FIRST_PARAMETER + number;
        return letter == 'd';
    }
    int bank = 0;
    while (bank < BANKS - 1 && banks[bank].letter != letter) bank++;
    if (isdigit(*word)) return read_constant(reader->kernel, word, banks[bank].largest, slot);
    if (!numbered(word, banks[bank].prefix, "", reader->registers[bank].count, &number))
        return false;
    *slot = reader->registers[bank].first + number;
    return true;
}

static bool read_instruction(struct reader *reader, char **words, size_t count) {
    struct instruction made = {.guard = ALWAYS, .opcode = ptx_opcodes};
    if (count > 1 && **words == '@') {
        if (!is(words[1], "bra") || !read_operand(reader, *words + 1, 'p', &made.guard))
            return false;
        words++, count--;
    }
    for (char *dot; (dot = strchr(*words, '.'));) *dot = '_';
    while (made.opcode->name && !is(*words, made.opcode->name)) made.opcode++;
    if (!made.opcode->name || strlen(made.opcode->operands) != count - 1) return false;
    for (size_t i = 0; i + 1 < count; i++)
        if (!read_operand(reader, words[i + 1], made.opcode->operands[i], &made.operand[i]))
            return false;
    struct ptx_kernel *kernel = reader->kernel;
    struct instruction *code = realloc(kernel->code, (kernel->length + 1) * sizeof made);
    if (!code) return false;
    kernel->code = code;
    code[kernel->length++] = made;
    return true;
}

static bool read_registers(struct reader *reader, const char *type, const char *names) {
    struct ptx_kernel *kernel = reader->kernel;
    for (int bank = 0; bank < BANKS; bank++) {
        char prefix[8];
        unsigned count;
        snprintf(prefix, sizeof prefix, "%s<", banks[bank].prefix);
        if (!is(type, banks[bank].type)) continue;
        if (!numbered(names, prefix, ">", MOST_SLOTS - kernel->slots, &count)) return false;
        reader->registers[bank].first = kernel->slots;
        reader->registers[bank].count = count;
        // A register that is read before it is written must not look like a zero.
        while (count--) kernel->initial[kernel->slots++] = 0xa5a5a5a5a5a5a5a5 & banks[bank].largest;
        return true;
    }
    return false;
}

// Takes the name, and then the parameters.
static bool begin_entry(struct ptx_module *module, struct reader *reader, char **words,
                        size_t count) {
    struct ptx_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return false;
    kernel->next = module->kernels;
    module->kernels = kernel;
    *reader = (struct reader){.kernel = kernel};
    snprintf(kernel->name, sizeof kernel->name, "%s", *words);
    for (size_t i = 1; i + 2 < count; i += 3) {
        unsigned number;
        if (!is(words[i], ".param") || !is(words[i + 1], ".u64") ||
            !numbered(words[i + 2], "p", "", PTX_MOST_PARAMETERS, &number) ||
            number != kernel->parameters++)
            return false;
    }
    kernel->initial[ALWAYS] = 1;
    kernel->slots = FIRST_PARAMETER + kernel->parameters;
    return count % 3 == 1;
}

// Its only `ret` ends an entry. Branches then get their targets.
static bool end_entry(struct reader *reader) {
    char branch[] = "bra", end[] = "L0";
    struct ptx_kernel *kernel = reader->kernel;
    if (!read_instruction(reader, (char *[]){branch, end}, 2)) return false;
    reader->labels[0] = kernel->length + 1;
    reader->kernel = NULL;
    for (struct instruction *it = kernel->code; it < kernel->code + kernel->length; it++) {
        if (it->opcode->run) continue;
        if (!reader->labels[it->operand[0]]) return false;
        it->operand[0] = reader->labels[it->operand[0]] - 1;
    }
    return true;
}

static bool read_line(struct ptx_module *module, struct reader *reader, char *line) {
    static const char punctuation[] = " \t,;()[]{}+";
    char *words[MOST_WORDS], *rest;
    size_t count = 0;
    unsigned label;
    for (char *word; (word = strtok_r(count ? NULL : line, punctuation, &rest));) {
        if (count == MOST_WORDS) return false;
        words[count++] = word;
    }
    if (count == 0) return true;
    if (!reader->kernel) {
        if (count > 2 && is(words[0], ".visible") && is(words[1], ".entry"))
            return begin_entry(module, reader, words + 2, count - 2);
        return count == 2 && (is(words[0], ".version") || is(words[0], ".target") ||
                              (is(words[0], ".address_size") && is(words[1], "64")));
    }
    if (count == 3 && is(words[0], ".reg")) return read_registers(reader, words[1], words[2]);
    if (count == 1 && is(words[0], "ret")) return end_entry(reader);
    if (count == 1 && numbered(words[0], "L", ":", MOST_LABELS, &label)) {
        reader->labels[label] = reader->kernel->length + 1;
        return true;
    }
    return read_instruction(reader, words, count);
}

struct ptx_module *ptx_load(const char *text, char *log, size_t log_size) {
    struct ptx_module *module = calloc(1, sizeof *module);
    struct reader reader = {0};
    bool understood = module != NULL;
    int length = 0;
    for (const char *next = text; understood && *next; next += length + (next[length] != 0)) {
        char line[1024];
        text = next;
        length = strcspn(text, "\n");
        understood = snprintf(line, sizeof line, "%.*s", length, text) < (int)sizeof line &&
                     read_line(module, &reader, line);
    }
    if (understood && !reader.kernel) return module;
    snprintf(log, log_size, "the stand-in does not understand the PTX at `%.*s`", length, text);
    if (module) ptx_unload(module);
    return NULL;
}

void ptx_unload(struct ptx_module *module) {
    for (struct ptx_kernel *kernel; (kernel = module->kernels); free(kernel)) {
        module->kernels = kernel->next;
        free(kernel->code);
    }
    free(module);
}

const struct ptx_kernel *ptx_find(const struct ptx_module *module, const char *name) {
    const struct ptx_kernel *kernel = module->kernels;
    while (kernel && !is(kernel->name, name)) kernel = kernel->next;
    return kernel;
}

size_t ptx_parameters(const struct ptx_kernel *kernel, size_t sizes[PTX_MOST_PARAMETERS]) {
    for (unsigned i = 0; i < kernel->parameters; i++) sizes[i] = sizeof(uint64_t);
    return kernel->parameters;
}
