#include "stuck/flow.h"

#include <capstone/capstone.h>
#include <string.h>

#include "base/map.h"

#define MAX_STEPS 2000000
#define MAX_JOINS 20000
#define NO_REGISTER (-1)

/* An address that a jump leads to. */
struct join {
    uint64_t address;
    struct flow_state state;
    bool queued;
};

struct flow {
    const struct flow_code *code;
    csh decoder;
    cs_insn *instruction;
    struct map joins; /* address -> struct join */
    VEC(struct join *) queue;
    struct map escaped; /* slots whose address was taken, so that a callee may change them */
    uint64_t entry, goal;
    struct flow_state *result;
    bool reached, switches;
    size_t steps;
};

static int number_of(unsigned name)
{
    static const uint16_t names[][5] = {{X86_REG_RAX, X86_REG_EAX, X86_REG_AX, X86_REG_AL, X86_REG_AH},
                                        {X86_REG_RDX, X86_REG_EDX, X86_REG_DX, X86_REG_DL, X86_REG_DH},
                                        {X86_REG_RCX, X86_REG_ECX, X86_REG_CX, X86_REG_CL, X86_REG_CH},
                                        {X86_REG_RBX, X86_REG_EBX, X86_REG_BX, X86_REG_BL, X86_REG_BH},
                                        {X86_REG_RSI, X86_REG_ESI, X86_REG_SI, X86_REG_SIL},
                                        {X86_REG_RDI, X86_REG_EDI, X86_REG_DI, X86_REG_DIL},
                                        {X86_REG_RBP, X86_REG_EBP, X86_REG_BP, X86_REG_BPL},
                                        {X86_REG_RSP, X86_REG_ESP, X86_REG_SP, X86_REG_SPL}};
    static const uint16_t numbered[] = {X86_REG_R8, X86_REG_R8D, X86_REG_R8W, X86_REG_R8B};

    for (size_t i = 0; i < COUNT_OF(numbered); i++)
        if (name - numbered[i] < 8)
            return GLIMPSE_R8 + (int)(name - numbered[i]);
    for (size_t i = 0; name && i < COUNT_OF(names); i++)
        for (size_t part = 0; part < COUNT_OF(names[i]); part++)
            if (names[i][part] == name)
                return (int)i;
    return NO_REGISTER;
}

static bool is_address(struct flow_value value)
{
    return value.kind == FLOW_STACK || value.kind == FLOW_ALIGNED;
}

static uint64_t key_of(struct flow_value value)
{
    return (uint64_t)value.kind << 32 | (uint32_t)value.number;
}

static struct flow_value plus(struct flow_value value, int64_t offset)
{
    if (!is_address(value))
        return (struct flow_value){0};
    value.number = (int32_t)((uint32_t)value.number + (uint32_t)offset);
    return value;
}

static struct flow_value narrowed(struct flow_value value, unsigned bytes)
{
    if (bytes >= 8 || (bytes == 4 && (value.kind == FLOW_BELOW)))
        return value;
    if (bytes != 4 || (value.kind != FLOW_ARGUMENT && value.kind != FLOW_CONSTANT))
        return (struct flow_value){0};
    value.bytes = 4;
    return value;
}

static struct flow_value address_of(const struct flow_state *state, const cs_x86_op *operand)
{
    int base = number_of(operand->mem.base);

    if (base == NO_REGISTER || operand->mem.index || operand->mem.segment)
        return (struct flow_value){0};
    return plus(state->registers[base], operand->mem.disp);
}

static struct flow_value load(const struct flow_state *state, struct flow_value address)
{
    for (size_t i = 0; i < state->slot_count; i++)
        if (key_of(state->slots[i].address) == key_of(address))
            return state->slots[i].value;
    return (struct flow_value){0};
}

static void store(struct flow_state *state, struct flow_value address, unsigned bytes,
                  struct flow_value value)
{
    for (size_t i = state->slot_count; i-- > 0;) {
        const struct flow_slot *slot = &state->slots[i];
        int64_t distance = (int64_t)slot->address.number - address.number;
        if (slot->address.kind == address.kind && distance < bytes && -distance < slot->value.bytes)
            state->slots[i] = state->slots[--state->slot_count];
    }
    if (is_address(address) && value.kind == FLOW_ARGUMENT && state->slot_count < FLOW_SLOTS)
        state->slots[state->slot_count++] = (struct flow_slot){address, value};
}

static struct flow_value get(const struct flow_state *state, const cs_x86_op *operand)
{
    if (operand->type == X86_OP_IMM && operand->size >= 4)
        return (struct flow_value){FLOW_CONSTANT, operand->imm >= 0 && operand->imm <= INT32_MAX ? 8 : 4,
                                   (int32_t)operand->imm};
    if (operand->type == X86_OP_MEM)
        return narrowed(load(state, address_of(state, operand)), operand->size);
    if (operand->type == X86_OP_REG && number_of(operand->reg) != NO_REGISTER)
        return narrowed(state->registers[number_of(operand->reg)], operand->size);
    return (struct flow_value){0};
}

static void set(struct flow *flow, struct flow_state *state, const cs_x86_op *operand,
                struct flow_value value)
{
    int number = operand->type == X86_OP_REG ? number_of(operand->reg) : NO_REGISTER;

    if (is_address(value) && number != GLIMPSE_RSP)
        map_put(&flow->escaped, key_of(value), 1);
    if (number != NO_REGISTER)
        state->registers[number] = value;
    else if (operand->type == X86_OP_MEM)
        store(state, address_of(state, operand), operand->size, value);
}

/* Capstone's list of written registers has gaps, so the first operand counts as written too. */
static void clobber(struct flow *flow, struct flow_state *state)
{
    const cs_x86 *detail = &flow->instruction->detail->x86;
    cs_regs read, written;
    uint8_t read_count, written_count = 0;

    if (detail->op_count)
        set(flow, state, &detail->operands[0], (struct flow_value){0});
    if (detail->op_count > 1 &&
        (flow->instruction->id == X86_INS_XCHG || flow->instruction->id == X86_INS_XADD))
        set(flow, state, &detail->operands[1], (struct flow_value){0});
    if (flow->instruction->id == X86_INS_CMPXCHG)
        state->registers[GLIMPSE_RAX] = (struct flow_value){0};
    cs_regs_access(flow->decoder, flow->instruction, read, &read_count, written, &written_count);
    for (int i = 0; i < written_count; i++)
        if (number_of(written[i]) != NO_REGISTER)
            state->registers[number_of(written[i])] = (struct flow_value){0};
}

static struct flow_value below(uint64_t count)
{
    return count && count <= UINT8_MAX ? (struct flow_value){FLOW_BELOW, 0, (int32_t)count}
                                       : (struct flow_value){0};
}

/* A switch is "lea table, %a; movslq (%a,%i,4), %b; add %a, %b; jmp *%b". */
static bool execute_switch(struct flow *flow, struct flow_state *state)
{
    const cs_insn *instruction = flow->instruction;
    const cs_x86_op *to = &instruction->detail->x86.operands[0], *from = to + 1;
    int base = from->type == X86_OP_MEM ? number_of(from->mem.base) : NO_REGISTER;
    int index = from->type == X86_OP_MEM ? number_of(from->mem.index) : NO_REGISTER;
    struct flow_value value = {0}, bound = state->bound;

    if (index != NO_REGISTER && state->registers[index].kind == FLOW_BELOW)
        bound = state->registers[index];
    if (instruction->id == X86_INS_CMP) {
        state->bound = below(from->type == X86_OP_IMM ? (uint64_t)from->imm + 1 : 0);
    } else if (instruction->id == X86_INS_AND && from->type == X86_OP_IMM && to->size >= 4) {
        value = below((uint64_t)from->imm + 1);
    } else if (instruction->id == X86_INS_SHR && from->type == X86_OP_IMM && to->size >= 4 && from->imm) {
        value = below(1ULL << ((8ULL * to->size - (uint64_t)from->imm) & 63));
    } else if (instruction->id == X86_INS_LEA && from->mem.base == X86_REG_RIP) {
        value.kind = FLOW_TABLE;
        value.number =
            (int32_t)(instruction->address + instruction->size + (uint64_t)from->mem.disp - flow->entry);
    } else if (instruction->id == X86_INS_MOVSXD && base != NO_REGISTER && from->mem.scale == 4 &&
               !from->mem.disp && state->registers[base].kind == FLOW_TABLE && bound.kind) {
        value = (struct flow_value){FLOW_CASE, (uint8_t)bound.number, state->registers[base].number};
    } else if (instruction->id == X86_INS_ADD && get(state, to).kind == FLOW_CASE &&
               get(state, from).kind == FLOW_TABLE) {
        value = get(state, to);
    } else if (instruction->id == X86_INS_ADD && get(state, to).kind == FLOW_TABLE &&
               get(state, from).kind == FLOW_CASE) {
        value = get(state, from);
    }
    if (value.kind)
        set(flow, state, to, value);
    return value.kind;
}

static void execute(struct flow *flow, struct flow_state *state)
{
    const cs_x86_op *to = &flow->instruction->detail->x86.operands[0], *from = to + 1;
    struct flow_value *rsp = &state->registers[GLIMPSE_RSP];
    unsigned id = flow->instruction->id;

    if (execute_switch(flow, state))
        return;
    if (id == X86_INS_MOV || id == X86_INS_MOVSXD) {
        set(flow, state, to, get(state, from));
    } else if (id == X86_INS_XOR && to->type == X86_OP_REG && from->type == X86_OP_REG &&
               to->reg == from->reg && to->size >= 4) {
        set(flow, state, to, (struct flow_value){FLOW_CONSTANT, 8, 0});
    } else if (id == X86_INS_LEA) {
        set(flow, state, to, narrowed(address_of(state, from), to->size));
    } else if (id == X86_INS_PUSH) {
        store(state, plus(*rsp, -8), 8, get(state, to));
        *rsp = plus(*rsp, -8);
    } else if (id == X86_INS_POP) {
        struct flow_value value = load(state, *rsp);
        *rsp = plus(*rsp, 8);
        set(flow, state, to, value);
    } else if ((id == X86_INS_ADD || id == X86_INS_SUB) && from->type == X86_OP_IMM) {
        set(flow, state, to, plus(get(state, to), id == X86_INS_ADD ? from->imm : -from->imm));
    } else if (id == X86_INS_AND && to->type == X86_OP_REG && to->reg == X86_REG_RSP &&
               rsp->kind == FLOW_STACK) {
        *rsp = (struct flow_value){.kind = FLOW_ALIGNED};
    } else if (id == X86_INS_CALL) {
        for (int i = 0; i < GLIMPSE_RIP; i++)
            if (i != GLIMPSE_RSP && !(GLIMPSE_CALLEE_SAVED >> i & 1))
                state->registers[i] = (struct flow_value){0};
    } else if (id != X86_INS_CMP && id != X86_INS_TEST && id != X86_INS_BT && id != X86_INS_NOP) {
        clobber(flow, state);
    }
}

/* Keeps what both have; true if that is less than before. */
static bool meet_value(struct flow_value *value, struct flow_value other)
{
    if (!value->kind || (key_of(*value) == key_of(other) && value->bytes <= other.bytes))
        return false;
    *value = key_of(*value) == key_of(other) ? other : (struct flow_value){0};
    return true;
}

static bool meet(struct flow_state *state, const struct flow_state *other)
{
    bool changed = meet_value(&state->bound, other->bound);

    for (int i = 0; i < GLIMPSE_RIP; i++)
        changed |= meet_value(&state->registers[i], other->registers[i]);
    for (size_t i = state->slot_count; i-- > 0;) {
        changed |= meet_value(&state->slots[i].value, load(other, state->slots[i].address));
        if (!state->slots[i].value.kind)
            state->slots[i] = state->slots[--state->slot_count];
    }
    return changed;
}

static void jump(struct flow *flow, uint64_t address, const struct flow_state *state)
{
    struct join *join = map_get_pointer(&flow->joins, address);

    if (!join) {
        join = alloc_copy(&(struct join){address, *state, false}, sizeof *join);
        map_put_pointer(&flow->joins, address, join);
    } else if (!meet(&join->state, state) || join->queued) {
        return;
    }
    join->queued = true;
    *VEC_PUSH(flow->queue) = join;
}

static void jump_computed(struct flow *flow, const struct flow_state *state, struct flow_value target)
{
    struct flow_value rsp = state->registers[GLIMPSE_RSP];
    uint64_t table = flow->entry + (uint64_t)target.number;
    size_t bytes = 0;
    const uint8_t *cases =
        target.kind == FLOW_CASE ? flow->code->at(flow->code->context, table, &bytes) : NULL;

    if (!cases || bytes < sizeof(int32_t) * target.bytes) {
        /* With its frame gone, the function ends in a call of another. */
        flow->switches |= rsp.kind != FLOW_STACK || rsp.number;
        return;
    }
    for (size_t i = 0; i < target.bytes; i++) {
        int32_t distance;
        memcpy(&distance, cases + i * sizeof distance, sizeof distance);
        jump(flow, table + (uint64_t)distance, state);
    }
}

static bool is_in_group(const struct flow *flow, unsigned group)
{
    return cs_insn_group(flow->decoder, flow->instruction, group);
}

/* Runs straight on from a join, up to the next one. */
static void run(struct flow *flow, uint64_t address, struct flow_state state)
{
    size_t bytes = 0;
    const uint8_t *code = flow->code->at(flow->code->context, address, &bytes);

    while (code && flow->steps++ < MAX_STEPS &&
           cs_disasm_iter(flow->decoder, &code, &bytes, &address, flow->instruction)) {
        const cs_x86_op *operand = &flow->instruction->detail->x86.operands[0];
        unsigned id = flow->instruction->id;
        if (is_in_group(flow, CS_GRP_RET) || id == X86_INS_UD2 || id == X86_INS_INT3 || id == X86_INS_HLT)
            return;
        if (id == X86_INS_CALL && address == flow->goal) {
            if (flow->reached)
                meet(flow->result, &state);
            else
                *flow->result = state;
            flow->reached = true;
        }
        if (!is_in_group(flow, CS_GRP_JUMP))
            execute(flow, &state);
        else if (operand->type == X86_OP_IMM)
            jump(flow, (uint64_t)operand->imm, &state);
        else if (operand->type != X86_OP_MEM || operand->mem.base != X86_REG_RIP)
            jump_computed(flow, &state, get(&state, operand));
        if (id == X86_INS_JMP)
            return;
        if (map_get(&flow->joins, address)) {
            jump(flow, address, &state);
            return;
        }
    }
}

static const int order[] = {GLIMPSE_RDI, GLIMPSE_RSI, GLIMPSE_RDX, GLIMPSE_RCX, GLIMPSE_R8, GLIMPSE_R9};

struct flow_value flow_passed(const struct flow_state *state, int argument)
{
    return argument < (int)COUNT_OF(order) ? state->registers[order[argument]] : (struct flow_value){0};
}

static struct flow_state state_at_entry(void)
{
    struct flow_state state = {.registers[GLIMPSE_RSP] = {.kind = FLOW_STACK}};

    for (int i = 0; i < FLOW_ARGUMENTS; i++) {
        struct flow_value argument = {FLOW_ARGUMENT, 8, i};
        if (i < (int)COUNT_OF(order))
            state.registers[order[i]] = argument;
        else
            store(&state, plus(state.registers[GLIMPSE_RSP], 8 * (i + 1L - (int)COUNT_OF(order))), 8,
                  argument);
    }
    return state;
}

bool flow_follow(const struct flow_code *code, uint64_t entry, uint64_t return_address,
                 struct flow_state *state)
{
    struct flow flow = {.code = code, .entry = entry, .goal = return_address, .result = state};
    struct flow_state first = state_at_entry();

    *state = (struct flow_state){0};
    if (cs_open(CS_ARCH_X86, CS_MODE_64, &flow.decoder))
        return false;
    cs_option(flow.decoder, CS_OPT_DETAIL, CS_OPT_ON);
    flow.instruction = cs_malloc(flow.decoder);
    jump(&flow, entry, &first);
    for (size_t next = 0; next < flow.queue.count && flow.joins.count < MAX_JOINS; next++) {
        struct join *join = flow.queue.at[next];
        join->queued = false;
        run(&flow, join->address, join->state);
    }
    for (size_t i = state->slot_count; i-- > 0;)
        if (map_get(&flow.escaped, key_of(state->slots[i].address)))
            state->slots[i] = state->slots[--state->slot_count];
    /* Paths that were not followed may change anything. */
    if (flow.switches || flow.steps >= MAX_STEPS || flow.joins.count >= MAX_JOINS)
        *state = (struct flow_state){0};
    MAP_EACH (slot, &flow.joins)
        free((void *)(uintptr_t)slot->value);
    map_free(&flow.joins);
    map_free(&flow.escaped);
    VEC_FREE(flow.queue);
    cs_free(flow.instruction, 1);
    cs_close(&flow.decoder);
    return flow.reached;
}
