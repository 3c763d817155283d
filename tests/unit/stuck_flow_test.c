/* Following arguments through machine code. Each case is a function whose call at NAME_goal is asked about.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "stuck/flow.h"

#define CASE(name, before, after)                                                                            \
    extern const char(name)[], name##_goal[];                                                                \
    __asm__(".pushsection .rodata\n" #name ": " before "; call " #name "\n" #name "_goal: " after            \
            "; ret\n.fill 16, 1, 0xcc\n.popsection")

CASE(kept, "push %rbx; sub $32, %rsp; mov %ecx, %ebx; mov %r9, 8(%rsp); mov %rsi, %r12; inc %r12", "nop");
CASE(one_path, "mov %rdi, %rbx; mov %rsi, %rbp; test %edx, %edx; je 1f; xor %ebx, %ebx; 1: nop", "nop");
CASE(loop, "mov %rdi, %rbx; mov %rsi, %rbp; 1: nop", "add $1, %rbx; jne 1b");
CASE(escaped,
     "sub $24, %rsp; mov %edi, 4(%rsp); mov %esi, 12(%rsp); mov %edx, 16(%rsp); movb $0, 17(%rsp); lea "
     "4(%rsp), %rdi",
     "nop");
CASE(switched,
     "push %rbx; mov %rdi, %rbx; mov %rsi, %rbp; cmp $1, %edx; ja 2f; lea 3f(%rip), %rax; movslq "
     "(%rax,%rdx,4), %rcx;"
     "add %rax, %rcx; jmp *%rcx; 3: .long 2f - 3b, 1f - 3b; 1: mov %r8, %rbx; 2: nop",
     "nop");
CASE(unknown_jump, "push %rbx; mov %rdi, %rbx; je 1f; jmp *%rax; 1: nop", "nop");
CASE(constants, "mov $7, %ecx; xor %r8d, %r8d; mov $1, %edx; je 1f; mov $2, %edx; 1: nop", "nop");

static const uint8_t *own_code(const void *context, uint64_t address, size_t *bytes)
{
    (void)context;
    *bytes = 4096;
    return (const uint8_t *)(uintptr_t)address;
}

static struct flow_state follow(const char *entry, const char *goal)
{
    struct flow_state state;

    assert_true(flow_follow(&(struct flow_code){own_code, NULL}, (uintptr_t)entry, (uintptr_t)goal, &state));
    return state;
}

/* -1 unless it is an argument. */
static int argument_in(struct flow_value value)
{
    return value.kind == FLOW_ARGUMENT ? value.number : -1;
}

static int argument_at(const struct flow_state *state, int offset)
{
    for (size_t i = 0; i < state->slot_count; i++)
        if (state->slots[i].address.number == offset)
            return argument_in(state->slots[i].value);
    return -1;
}

static void finds_copies_in_registers_and_slots(void **unused)
{
    struct flow_state state = follow(kept, kept_goal);

    (void)unused;
    assert_int_equal(argument_in(state.registers[GLIMPSE_RBX]), 3);
    assert_int_equal(state.registers[GLIMPSE_RBX].bytes, 4);
    assert_int_equal(argument_in(state.registers[GLIMPSE_R12]), -1);
    assert_int_equal(state.registers[GLIMPSE_RSP].number, -40);
    assert_int_equal(argument_at(&state, -32), 5);
    assert_int_equal(argument_at(&state, 8), 6);
}

static void drops_what_any_path_changes(void **unused)
{
    const struct flow_state states[] = {follow(one_path, one_path_goal), follow(loop, loop_goal),
                                        follow(switched, switched_goal)};

    (void)unused;
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        assert_int_equal(argument_in(states[i].registers[GLIMPSE_RBX]), -1);
        assert_int_equal(argument_in(states[i].registers[GLIMPSE_RBP]), 1);
    }
    assert_int_equal(argument_in(follow(unknown_jump, unknown_jump_goal).registers[GLIMPSE_RBX]), -1);
}

static void drops_slots_that_are_overwritten_or_handed_on(void **unused)
{
    struct flow_state state = follow(escaped, escaped_goal);

    (void)unused;
    assert_int_equal(argument_at(&state, -20), -1);
    assert_int_equal(argument_at(&state, -12), 1);
    assert_int_equal(argument_at(&state, -8), -1);
}

static void knows_constant_arguments(void **unused)
{
    struct flow_state state = follow(constants, constants_goal);

    (void)unused;
    assert_int_equal(flow_passed(&state, 2).kind, FLOW_UNKNOWN);
    assert_int_equal(flow_passed(&state, 3).kind, FLOW_CONSTANT);
    assert_int_equal(flow_passed(&state, 3).number, 7);
    assert_int_equal(flow_passed(&state, 4).kind, FLOW_CONSTANT);
    assert_false(
        flow_follow(&(struct flow_code){own_code, NULL}, (uintptr_t)kept, (uintptr_t)loop_goal, &state));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(finds_copies_in_registers_and_slots),
                                       cmocka_unit_test(drops_what_any_path_changes),
                                       cmocka_unit_test(drops_slots_that_are_overwritten_or_handed_on),
                                       cmocka_unit_test(knows_constant_arguments)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
