#include "target/probe_site.h"

#include <capstone/capstone.h>
#include <string.h>

#include "target/instruction.h"

#define MOST_SKIPPED 16
#define NO_VALUE (-1)

/* What a register holds after the instructions that were skipped. */
struct content {
    int value; /* one of SITE_VALUES, or NO_VALUE */
    bool narrow;
    bool own_data; /* the address of something in this library, and so readable */
};

static const uint8_t homes[SITE_VALUES] = {SITE_RDI, SITE_RSI, SITE_RDX, SITE_RCX,
                                           SITE_R8,  SITE_R9,  SITE_RBP};

/* SITE_LOST for rsp, and for all that is not a general register of 32 or 64 bits. */
static enum site_register register_of(x86_reg name)
{
    static const x86_reg names[SITE_REGISTERS][2] = {
        {X86_REG_R15, X86_REG_R15D}, {X86_REG_R14, X86_REG_R14D}, {X86_REG_R13, X86_REG_R13D},
        {X86_REG_R12, X86_REG_R12D}, {X86_REG_RBP, X86_REG_EBP},  {X86_REG_RBX, X86_REG_EBX},
        {X86_REG_R11, X86_REG_R11D}, {X86_REG_R10, X86_REG_R10D}, {X86_REG_R9, X86_REG_R9D},
        {X86_REG_R8, X86_REG_R8D},   {X86_REG_RAX, X86_REG_EAX},  {X86_REG_RCX, X86_REG_ECX},
        {X86_REG_RDX, X86_REG_EDX},  {X86_REG_RSI, X86_REG_ESI},  {X86_REG_RDI, X86_REG_EDI}};

    for (int i = 0; i < SITE_REGISTERS; i++)
        if (names[i][0] == name || names[i][1] == name)
            return i;
    return SITE_LOST;
}

/* Only the library's own data, the thread's block and the arguments on the stack are sure to be there. */
static bool may_fault(const cs_x86 *x86, const struct content *registers)
{
    for (int i = 0; i < x86->op_count; i++) {
        const x86_op_mem *at = &x86->operands[i].mem;

        if (x86->operands[i].type != X86_OP_MEM)
            continue;
        enum site_register base = register_of(at->base);
        bool near = at->disp >= 0 && at->disp < 128;
        bool in_thread = at->segment == X86_REG_FS && at->base == X86_REG_INVALID && near;
        bool known = at->base == X86_REG_RIP || (at->base == X86_REG_RSP && near) ||
                     (base != SITE_LOST && registers[base].own_data && near);
        if (x86->addr_size != 8 || at->index != X86_REG_INVALID ||
            !(in_thread || (known && at->segment == X86_REG_INVALID)))
            return true;
    }
    return false;
}

/* Applies an instruction to registers. False unless it is known to change nothing but one of them, and flags.
 */
static bool skip(const cs_insn *instruction, struct content *registers)
{
    const cs_x86 *x86 = &instruction->detail->x86;
    const cs_x86_op *to = &x86->operands[0], *from = &x86->operands[1];
    struct content result = {.value = NO_VALUE};

    switch (instruction->id) {
    case X86_INS_ENDBR64:
    case X86_INS_NOP:
        return true;
    case X86_INS_CMP:
    case X86_INS_TEST:
        return !may_fault(x86, registers);
    case X86_INS_LEA:
        result.own_data = from->mem.base == X86_REG_RIP && to->size == 8;
        break;
    case X86_INS_MOV:
    case X86_INS_MOVSXD:
        if (from->type == X86_OP_REG) {
            if (register_of(from->reg) == SITE_LOST && from->reg != X86_REG_RSP)
                return false;
            if (from->reg != X86_REG_RSP)
                result = registers[register_of(from->reg)];
            result.narrow |= from->size < 8;
            result.own_data &= from->size == 8;
        }
        /* fall through */
    case X86_INS_MOVABS:
    case X86_INS_MOVZX:
    case X86_INS_MOVSX:
    case X86_INS_XOR:
    case X86_INS_AND:
    case X86_INS_OR:
    case X86_INS_ADD:
    case X86_INS_SUB:
        if (may_fault(x86, registers))
            return false;
        break;
    default:
        return false;
    }
    if (to->type != X86_OP_REG || register_of(to->reg) == SITE_LOST)
        return false;
    registers[register_of(to->reg)] = result;
    return true;
}

/* Prefers a value's own register, unless another has more of it. False if something needed is gone. */
static bool locate_values(struct probe_site *site, const struct content *registers, unsigned needed,
                          unsigned wide)
{
    for (int value = 0; value < SITE_VALUES; value++) {
        int best = registers[homes[value]].value == value ? homes[value] : SITE_LOST;

        for (int i = 0; i < SITE_REGISTERS; i++)
            if (registers[i].value == value &&
                (best == SITE_LOST || registers[best].narrow > registers[i].narrow))
                best = i;
        site->holder[value] = (uint8_t)best;
        if (best == SITE_LOST && ((needed | wide) >> value & 1))
            return false;
        if (best != SITE_LOST && registers[best].narrow)
            site->narrow |= 1 << value;
    }
    return !(site->narrow & wide);
}

/* The first emulated instruction, if all before it can be skipped; registers then are as it finds them. */
static const struct instruction *first_emulated(const struct instructions *all, const uint8_t *code,
                                                struct content *registers)
{
    const struct instruction *found = NULL;
    bool skipped = true;
    csh decoder;

    if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK)
        return NULL;
    cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
    for (size_t i = 0; skipped && i < all->list.count && i <= MOST_SKIPPED; i++) {
        const struct instruction *next = &all->list.at[i];
        cs_insn *detailed = NULL;

        if (next->emulated) {
            found = next;
            break;
        }
        size_t count = cs_disasm(decoder, code + next->offset, next->length, 0, 1, &detailed);
        skipped = count == 1 && skip(detailed, registers);
        if (count)
            cs_free(detailed, count);
    }
    cs_close(&decoder);
    return found;
}

static bool is_jump(const struct instruction *instruction)
{
    return instruction->kind == INSTRUCTION_JUMP || instruction->kind == INSTRUCTION_BRANCH;
}

/* Whether control can come to the site, or to a byte before it, other than from the function's start. */
static bool is_entered_sideways(const struct instructions *all, const struct instruction *site, size_t size,
                                bool in_frame)
{
    /* A stub: whatever follows its jump is padding, or belongs to another function. */
    if (site->kind == INSTRUCTION_JUMP && (site->target < 0 || site->target >= (int64_t)size))
        return false;
    for (size_t i = 0; i < all->list.count; i++) {
        const struct instruction *each = &all->list.at[i];

        if ((is_jump(each) || each->kind == INSTRUCTION_CALL) && each->target > 0 &&
            each->target <= site->offset)
            return true;
        /*
         * A computed jump may lead anywhere that has the same stack depth. After a push that rules out the
         * bytes up to the push, until the frame is gone again, and a jump made then is a tail call.
         */
        if (each->kind == INSTRUCTION_JUMP_COMPUTED && site->kind != INSTRUCTION_PUSH && !in_frame)
            return true;
    }
    return !all->whole;
}

static void fill_at_entry(struct content *registers)
{
    for (int i = 0; i < SITE_REGISTERS; i++)
        registers[i] = (struct content){.value = NO_VALUE};
    for (int value = 0; value < SITE_VALUES; value++)
        registers[homes[value]].value = value;
}

struct probe_site probe_site_find(const uint8_t *code, size_t size, unsigned needed, unsigned wide)
{
    struct content registers[SITE_REGISTERS];
    struct probe_site site = {0};
    struct instructions all;

    fill_at_entry(registers);
    memcpy(site.holder, homes, sizeof homes);
    instructions_decode(&all, code, size);
    for (size_t i = 0; i < all.list.count; i++)
        site.repeats |= is_jump(&all.list.at[i]) && all.list.at[i].target == 0;
    if (all.list.count) {
        site.probeable = all.list.at[0].probeable;
        site.emulated = all.list.at[0].emulated;
    }
    const struct instruction *later =
        site.emulated || site.repeats ? NULL : first_emulated(&all, code, registers);
    if (later && !is_entered_sideways(&all, later, size, false)) {
        struct probe_site moved = {.offset = later->offset, .emulated = true, .probeable = true};

        if (locate_values(&moved, registers, needed, wide))
            site = moved;
    }
    instructions_free(&all);
    return site;
}

/* The words by which an instruction lowers rsp, if it does nothing else; or 0. */
static uint64_t words_pushed(const struct instruction *instruction, const cs_insn *detailed)
{
    const cs_x86_op *operands = detailed->detail->x86.operands;

    if (detailed->id == X86_INS_SUB && operands[0].type == X86_OP_REG && operands[0].reg == X86_REG_RSP &&
        operands[1].type == X86_OP_IMM && operands[1].imm > 0 && operands[1].imm % 8 == 0)
        return (uint64_t)operands[1].imm / 8;
    return instruction->kind == INSTRUCTION_PUSH;
}

struct probe_site probe_site_apart(const uint8_t *code, size_t size, unsigned needed, unsigned wide)
{
    const struct probe_site usual = probe_site_find(code, size, needed, wide);
    struct content registers[SITE_REGISTERS];
    struct probe_site best = {0};
    struct instructions all;
    uint64_t pushed = 0;
    bool passed = true;
    csh decoder;

    if (usual.repeats || cs_open(CS_ARCH_X86, CS_MODE_64, &decoder) != CS_ERR_OK)
        return best;
    cs_option(decoder, CS_OPT_DETAIL, CS_OPT_ON);
    fill_at_entry(registers);
    instructions_decode(&all, code, size);
    for (size_t i = 0; passed && !best.emulated && i < all.list.count && i <= MOST_SKIPPED; i++) {
        const struct instruction *next = &all.list.at[i];
        struct probe_site site = {
            .offset = next->offset, .pushed = (uint8_t)pushed, .emulated = next->emulated, .probeable = true};
        cs_insn *detailed = NULL;

        if (next->offset != usual.offset && next->probeable && (!best.probeable || next->emulated) &&
            (!i || !is_entered_sideways(&all, next, size, pushed)) &&
            locate_values(&site, registers, needed, wide))
            best = site;
        if (cs_disasm(decoder, code + next->offset, next->length, 0, 1, &detailed) != 1)
            break;
        uint64_t words = words_pushed(next, detailed);
        pushed += words;
        passed = words ? pushed <= UINT8_MAX : skip(detailed, registers);
        cs_free(detailed, 1);
    }
    cs_close(&decoder);
    instructions_free(&all);
    return best;
}

int64_t probe_site_forward(const uint8_t *code, size_t size)
{
    struct instructions all;

    instructions_decode(&all, code, size);
    int64_t target = all.list.count && all.list.at[0].kind == INSTRUCTION_JUMP ? all.list.at[0].target : 0;
    instructions_free(&all);
    return target;
}
