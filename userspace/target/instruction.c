#include "target/instruction.h"

#include <capstone/capstone.h>
#include <string.h>

#define LONGEST 15

struct prefixes {
    size_t count; /* with REX */
    bool operand_size;
    bool refused; /* the kernel takes no probe on these: lock, and the segments cs, ds, es and ss */
};

static struct prefixes read_prefixes(const uint8_t *bytes)
{
    struct prefixes found = {0};

    for (; found.count < LONGEST - 1; found.count++) {
        uint8_t byte = bytes[found.count];

        if (byte == 0x66)
            found.operand_size = true;
        else if (byte == 0xf0 || (byte & 0xe7) == 0x26)
            found.refused = true;
        else if (byte != 0x64 && byte != 0x65 && byte != 0x67 && byte != 0xf2 && byte != 0xf3)
            break;
    }
    found.count += (bytes[found.count] & 0xf0) == 0x40;
    return found;
}

static bool is_vector(uint8_t opcode)
{
    return opcode == 0xc4 || opcode == 0xc5 || opcode == 0x62;
}

static size_t operand_length(const uint8_t *modrm)
{
    unsigned mode = modrm[0] >> 6, base = modrm[0] & 7;
    bool indexed = mode != 3 && base == 4;

    if (indexed)
        base = modrm[1] & 7;
    return 1 + indexed + (mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

/* Capstone 4 lacks much of AVX-512. VEX and EVEX instructions never branch, and their lengths are regular. */
static size_t vector_length(const uint8_t *bytes)
{
    size_t escape = bytes[0] == 0xc5 ? 2 : bytes[0] == 0xc4 ? 3 : 4;
    unsigned map = bytes[0] == 0xc5 ? 1 : bytes[1] & (bytes[0] == 0xc4 ? 0x1f : 0x07);
    uint8_t opcode = bytes[escape];

    if (map == 0 || map == 4 || map > 6)
        return 0;
    if (map == 1 && opcode == 0x77) /* vzeroupper */
        return escape + 1;
    bool immediate =
        map == 3 ||
        (map == 1 && ((opcode & 0xfc) == 0x70 || opcode == 0xc2 || (opcode >= 0xc4 && opcode <= 0xc6)));
    return escape + 1 + operand_length(bytes + escape + 1) + immediate;
}

static enum instruction_kind kind_of(const uint8_t *opcode)
{
    if ((opcode[0] & 0xf8) == 0x50)
        return INSTRUCTION_PUSH;
    if (opcode[0] == 0xe8)
        return INSTRUCTION_CALL;
    if (opcode[0] == 0xe9 || opcode[0] == 0xeb)
        return INSTRUCTION_JUMP;
    if ((opcode[0] & 0xf0) == 0x70 || (opcode[0] == 0x0f && (opcode[1] & 0xf0) == 0x80) ||
        (opcode[0] & 0xfc) == 0xe0 /* loop, jrcxz */ || (opcode[0] == 0xc7 && opcode[1] == 0xf8) /* xbegin */)
        return INSTRUCTION_BRANCH;
    if (opcode[0] == 0xff && (opcode[1] & 0x30) == 0x20)
        return opcode[1] == 0x25 ? INSTRUCTION_JUMP_SLOT : INSTRUCTION_JUMP_COMPUTED;
    return opcode[0] == 0xc2 || opcode[0] == 0xc3 ? INSTRUCTION_RETURN : INSTRUCTION_OTHER;
}

/* Follows arch/x86/kernel/uprobes.c, and counts only on what all kernels since 4.16 do. */
static void classify(struct instruction *instruction, const uint8_t *bytes, struct prefixes prefixes)
{
    const uint8_t *opcode = bytes + prefixes.count;
    bool odd_branch = (opcode[0] & 0xfc) == 0xe0 || opcode[0] == 0xc7;
    bool traps = opcode[0] == 0xcc || opcode[0] == 0xcd || opcode[0] == 0xf4 ||
                 (opcode[0] == 0x0f && (opcode[1] == 0x0b || opcode[1] == 0x05));

    instruction->kind = kind_of(opcode);
    /* Kernels have taken vector opcodes for branches, and a prefixed 0x90 (xchg) for a nop. */
    instruction->probeable =
        !prefixes.refused && !traps && !is_vector(opcode[0]) && !(opcode[0] == 0x90 && prefixes.count);
    switch (instruction->kind) {
    case INSTRUCTION_CALL:
    case INSTRUCTION_JUMP:
    case INSTRUCTION_BRANCH: {
        size_t width =
            instruction->length - prefixes.count - (opcode[0] == 0x0f || opcode[0] == 0xc7 ? 2 : 1);
        int32_t distance = bytes[instruction->length - 1];

        distance -= distance > INT8_MAX ? 256 : 0;
        if (width == sizeof distance)
            memcpy(&distance, bytes + instruction->length - width, width);
        instruction->target = (int64_t)instruction->offset + instruction->length + distance;
        instruction->probeable &= !prefixes.operand_size && !odd_branch;
        instruction->emulated = instruction->probeable;
        break;
    }
    case INSTRUCTION_PUSH:
        instruction->emulated = !prefixes.count || (prefixes.count == 1 && bytes[0] == 0x41);
        break;
    default:
        instruction->emulated = bytes[0] == 0x90;
    }
}

static bool decode_one(csh decoder, cs_insn *scratch, const uint8_t *code, size_t size,
                       struct instruction *instruction)
{
    uint8_t bytes[2 * LONGEST] = {0}; /* padded, so that looking ahead needs no bounds */
    uint64_t address = 0;
    size_t length = 0;

    size = size < LONGEST ? size : LONGEST;
    memcpy(bytes, code, size);
    struct prefixes prefixes = read_prefixes(bytes);
    if (is_vector(bytes[prefixes.count])) {
        length = vector_length(bytes + prefixes.count);
        length = length && prefixes.count + length <= size ? prefixes.count + length : 0;
    } else if (cs_disasm_iter(decoder, &code, &size, &address, scratch)) {
        length = scratch->size;
    }
    if (length <= prefixes.count)
        return false;
    instruction->length = (uint8_t)length;
    classify(instruction, bytes, prefixes);
    return true;
}

void instructions_decode(struct instructions *instructions, const uint8_t *code, size_t size)
{
    csh decoder;
    size_t offset = 0;

    *instructions = (struct instructions){0};
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK)
        return;
    cs_insn *scratch = cs_malloc(decoder);
    while (scratch && offset < size && offset < INSTRUCTIONS_MAX_BYTES) {
        struct instruction instruction = {.offset = (uint32_t)offset};

        if (!decode_one(decoder, scratch, code + offset, size - offset, &instruction))
            break;
        *VEC_PUSH(instructions->list) = instruction;
        offset += instruction.length;
    }
    instructions->whole = offset == size;
    if (scratch)
        cs_free(scratch, 1);
    cs_close(&decoder);
}

void instructions_free(struct instructions *instructions)
{
    VEC_FREE(instructions->list);
}
