#include "stuck/unwind.h"

#include <dwarf.h>
#include <string.h>

#define MAX_FRAMES 1024
#define MAX_OPERANDS 8

bool stack_read(const struct stack *stack, uint64_t address, void *data, size_t bytes)
{
    uint64_t at = address - stack->start;

    if (at >= stack->copy_bytes || bytes > stack->copy_bytes - at)
        return space_read(stack->space, address, data, bytes);
    memcpy(data, stack->copy + at, bytes);
    return true;
}

static bool get_register(const struct registers *registers, uint64_t number, uint64_t *value)
{
    if (number >= GLIMPSE_REGISTERS || !(registers->known >> number & 1))
        return false;
    *value = registers->value[number];
    return true;
}

static bool operand_of(const struct frame *frame, const Dwarf_Op *step, uint64_t *value)
{
    bool numbered = step->atom >= DW_OP_breg0 && step->atom <= DW_OP_breg31;

    if (numbered || step->atom == DW_OP_bregx) {
        if (!get_register(&frame->registers, numbered ? step->atom - (unsigned)DW_OP_breg0 : step->number,
                          value))
            return false;
        *value += numbered ? step->number : step->number2;
    } else if (step->atom >= DW_OP_lit0 && step->atom <= DW_OP_lit31) {
        *value = step->atom - (unsigned)DW_OP_lit0;
    } else if (step->atom >= DW_OP_const1u && step->atom <= DW_OP_consts) {
        *value = step->number;
    } else {
        *value = frame->end;
        return step->atom == DW_OP_call_frame_cfa;
    }
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right & 63;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* As much of DWARF's expressions as compilers use for PLTs, signal frames and realigned stacks. */
static bool evaluate(const struct stack *stack, const struct frame *frame, const Dwarf_Op *steps,
                     size_t count, uint64_t *result)
{
    uint64_t operands[MAX_OPERANDS];
    size_t depth = 0;

    for (const Dwarf_Op *step = steps; step < steps + count; step++) {
        if (depth < MAX_OPERANDS && operand_of(frame, step, &operands[depth])) {
            depth++;
            continue;
        }
        if (!depth)
            return false;
        uint64_t *top = &operands[depth - 1];
        if (step->atom == DW_OP_plus_uconst)
            *top += step->number;
        else if (step->atom == DW_OP_drop || (depth > 1 && combine(step->atom, top - 1, *top)))
            depth--;
        else if (step->atom != DW_OP_deref || !stack_read(stack, *top, top, sizeof *top))
            return false;
    }
    *result = depth ? operands[depth - 1] : 0;
    return depth;
}

static bool recover(const struct stack *stack, const struct frame *frame, Dwarf_Frame *rules, int number,
                    uint64_t *value)
{
    Dwarf_Op space[3], *steps;
    size_t count;

    if (dwarf_frame_register(rules, number, space, &steps, &count))
        return false;
    /* libdw's defaults for x86-64 call rbx undefined where the ABI has it unchanged. */
    if (!count)
        return number != GLIMPSE_RIP && get_register(&frame->registers, (uint64_t)number, value);
    if (count == 1 && steps->atom == DW_OP_regx)
        return get_register(&frame->registers, steps->number, value);
    if (steps[count - 1].atom == DW_OP_stack_value)
        return evaluate(stack, frame, steps, count - 1, value);
    if (!evaluate(stack, frame, steps, count, value))
        return false;
    /* In an epilogue the tables still name the place from which a register has been popped. */
    if (*value < frame->registers.value[GLIMPSE_RSP] && *value < stack->start)
        return get_register(&frame->registers, (uint64_t)number, value);
    return stack_read(stack, *value, value, sizeof *value);
}

/* False at the end of the stack, or of what can be known of it. */
static bool find_caller(struct stack *stack, struct frame *frame, struct frame *caller)
{
    struct place place;
    Dwarf_Op *steps;
    size_t count;
    bool interrupted = false;
    uint64_t end;
    Dwarf_Frame *rules = space_place(stack->space, frame->inside, &place)
                             ? module_frame_at(place.module, place.address)
                             : NULL;

    *caller = (struct frame){0};
    if (rules && !dwarf_frame_cfa(rules, &steps, &count) && evaluate(stack, frame, steps, count, &end)) {
        frame->end = caller->registers.value[GLIMPSE_RSP] = end;
        caller->registers.known = 1u << GLIMPSE_RSP;
        for (int number = 0; number < GLIMPSE_REGISTERS; number++)
            if ((GLIMPSE_CALLEE_SAVED | 1u << GLIMPSE_RIP) >> number & 1 &&
                recover(stack, frame, rules, number, &caller->registers.value[number]))
                caller->registers.known |= 1u << number;
        dwarf_frame_info(rules, NULL, NULL, &interrupted);
        caller->inside = caller->registers.value[GLIMPSE_RIP] - !interrupted;
        stack->whole = !(caller->registers.known >> GLIMPSE_RIP & 1) || !caller->registers.value[GLIMPSE_RIP];
    }
    free(rules);
    return frame->end && !stack->whole && (interrupted || frame->end > frame->registers.value[GLIMPSE_RSP]);
}

static void walk(struct stack *stack, struct frame frame)
{
    struct frame caller;

    for (bool more = true; more && stack->frames.count < MAX_FRAMES; frame = caller) {
        more = find_caller(stack, &frame, &caller);
        *VEC_PUSH(stack->frames) = frame;
    }
}

/* Of a sleeping thread /proc shows only rsp and rip. Tries each place that looks like a saved frame. */
static void guess_frame_pointer(struct stack *stack)
{
    size_t sure = stack->frames.count - 1;
    struct frame last = stack->frames.at[sure], guess = last;
    uint64_t *rbp = &guess.registers.value[GLIMPSE_RBP], return_address;

    guess.registers.known |= 1u << GLIMPSE_RBP;
    for (*rbp = last.registers.value[GLIMPSE_RSP]; *rbp - stack->start < stack->copy_bytes; *rbp += 8) {
        const struct mapping *mapping = stack_read(stack, *rbp + 8, &return_address, sizeof return_address)
                                            ? maps_find(&stack->space->maps, return_address)
                                            : NULL;
        if (!mapping || !mapping->executable || *rbp % 16)
            continue;
        stack->frames.count = sure;
        walk(stack, guess);
        if (stack->whole)
            return;
    }
    stack->frames.at[sure] = last;
    stack->frames.count = sure + 1;
}

void stack_unwind(struct stack *stack, const struct registers *registers)
{
    walk(stack, (struct frame){.registers = *registers, .inside = registers->value[GLIMPSE_RIP]});
    stack->sure_count = stack->frames.count;
    if (!stack->whole && !(stack->frames.at[stack->frames.count - 1].registers.known >> GLIMPSE_RBP & 1))
        guess_frame_pointer(stack);
}
