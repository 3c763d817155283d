#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "extras/code.h"
#include "extras/plan.h"
#include "extras/runtime.h"
#include "extras/zones.h"

#define CODE(text) (const uint8_t *)(text), sizeof(text) - 1

static VEC(struct mpitrace_event) events;
static uint64_t watched;

static void keep(struct outlet *outlet, int32_t tid, struct mpitrace_event *event)
{
    (void)outlet;
    event->thread = (uint32_t)tid;
    *VEC_PUSH(events) = *event;
}

static void watch(struct outlet *outlet, uint64_t address)
{
    (void)outlet;
    watched = address;
}

static struct outlet outlet = {keep, watch};

static int forget_events(void **state)
{
    (void)state;
    VEC_FREE(events);
    return 0;
}

static void patterns_match_as_people_write_names(void **state)
{
    (void)state;
    assert_true(plan_matches("PairLJCut::compute", "LAMMPS_NS::PairLJCut::compute"));
    assert_true(plan_matches("Pair*::compute", "LAMMPS_NS::PairLJCut::compute"));
    assert_true(plan_matches("dgemm", "dgemm_"));
    assert_true(plan_matches("Grid::operator[]", "app::Grid::operator[]"));
    assert_false(plan_matches("LJCut::compute", "LAMMPS_NS::PairLJCut::compute"));
    assert_false(plan_matches("compute", "LAMMPS_NS::PairLJCut::compute_inner"));
    assert_false(plan_matches("Grid*", "std::vector<app::Grid>::clear"));
}

static void assert_exits(const uint8_t *code, size_t size, size_t rets, bool jumps_out)
{
    struct code_exits exits;

    code_find_exits(&exits, code, size);
    assert_int_equal(exits.rets.count, rets);
    assert_int_equal(exits.jumps_out, jumps_out);
    for (size_t i = 0; i < rets; i++)
        assert_int_equal(code[exits.rets.at[i]], 0xc3);
    VEC_FREE(exits.rets);
}

static void only_real_rets_get_probes(void **state)
{
    (void)state;
    assert_exits(CODE("\x74\x01\xc3\xc3"), 2, false);
    assert_exits(CODE("\xb0\xc3\xc3"), 1, false);              /* the byte in an operand */
    assert_exits(CODE("\xc3\xc3\xc3"), 1, false);              /* data after the end */
    assert_exits(CODE("\x0f\x0b\xc3"), 0, false);              /* and after ud2 */
    assert_exits(CODE("\xeb\x01\xb0\xc3"), 0, true);           /* a jump into an instruction */
    assert_exits(CODE("\x74\x05\xe9\0\x10\0\0\xc3"), 1, true); /* a tail call */
    assert_exits(CODE("\xff\xe0\xc3"), 0, true);
}

static void landings_follow_calls(void **state)
{
    (void)state;
    assert_int_equal(code_find_landing(CODE("\xe8\0\0\0\0\x5b\xc3"), 5), 0);
    assert_int_equal(code_find_landing(CODE("\xff\x50\x10\x5b\xc3"), 3), 0);
    assert_int_equal(code_find_landing(CODE("\xff\xd0\xc5\xf8\x77\x5b\xc3"), 2), 3); /* past vzeroupper */
    assert_int_equal(code_find_landing(CODE("\xff\xd0\xf0\xff\x07\xc3"), 2), -1);    /* lock inc */
    assert_int_equal(code_find_landing(CODE("\xe8\0\0\0\0\x5b\xc3"), 4), -1);
    assert_int_equal(code_find_landing(CODE("\xe8\0\0\0\0"), 5), -1);
}

static void plans_with_strange_points_are_refused(void **state)
{
    static const struct plan_point points[] = {{1, EXTRAS_ZONE | EXTRAS_RET, 0},
                                               {1, EXTRAS_ZONE, 1},
                                               {1, EXTRAS_SAMPLE, 0},
                                               {1, EXTRAS_MALLOC | EXTRAS_ZONE, 0},
                                               {1, 0, 0}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        struct plan plan = {0}, copy;
        size_t bytes;

        memset(VEC_PUSH(plan.functions)->name, 'x', PLAN_NAME_BYTES);
        *VEC_PUSH(plan.points) = points[i];
        void *message = plan_pack(&plan, &bytes);
        assert_false(plan_unpack(&copy, message, bytes - 1));
        assert_int_equal(plan_unpack(&copy, message, bytes), i == 0);
        if (i == 0)
            assert_int_equal(strlen(copy.functions.at[0].name), PLAN_NAME_BYTES - 1);
        plan_free(&copy);
        plan_free(&plan);
        free(message);
    }
}

/* A random program: functions that return, throw or end in tail calls, with the true times of each call. */
struct machine {
    struct zones zones;
    unsigned seed;
    int64_t now_ns;
    bool has_landings, throws;
    int64_t true_exit_ns[1 << 16]; /* by the time of entry; 0 if an exception ended it */
    size_t calls;
};

static void hit(struct machine *machine, uint32_t roles, uint32_t name, uint64_t ip, uint64_t sp,
                uint64_t back)
{
    struct extras_record record = {.roles = roles,
                                   .tid = 7,
                                   .time_ns = (uint64_t)++machine->now_ns,
                                   .ip = ip,
                                   .sp = sp,
                                   .values = {back}};

    zones_take(&machine->zones, &record, name, name % 2);
}

/* Gives the time at which it ended, or 0 for an exception. Odd functions end in a tail call. */
static int64_t run_function(struct machine *machine, uint32_t name, uint64_t sp, uint64_t back)
{
    int64_t enter_ns = machine->now_ns + 1;

    hit(machine, EXTRAS_ZONE, name, name, sp, back);
    machine->calls++;
    for (unsigned i = (unsigned)rand_r(&machine->seed) % 3; i && sp > 800; i--) {
        uint32_t callee = 1 + (unsigned)rand_r(&machine->seed) % 6;

        if (!run_function(machine, callee, sp - 32, 1000 * name + callee))
            return 0;
    }
    if (machine->throws && rand_r(&machine->seed) % 20 == 0)
        return 0;
    if (name == 1)
        return machine->true_exit_ns[enter_ns] = run_function(machine, 2, sp, back);
    if (name % 2 == 0)
        hit(machine, EXTRAS_RET, name, 100 + name, sp, 0);
    else
        machine->now_ns += !machine->has_landings;
    machine->true_exit_ns[enter_ns] = machine->now_ns + (name % 2 && machine->has_landings);
    if (machine->has_landings)
        hit(machine, EXTRAS_LANDING, 0, back, sp + 8, 0);
    return machine->true_exit_ns[enter_ns];
}

static void every_call_is_counted_and_every_time_is_true(void **state)
{
    for (unsigned seed = 0; seed < 40; seed++) {
        struct machine *machine = alloc_zeroed(1, sizeof *machine);
        size_t timed = 0;

        machine->zones.outlet = &outlet;
        machine->seed = seed;
        machine->throws = seed % 2;
        while (machine->now_ns < 30000) {
            uint32_t name = 1 + (unsigned)rand_r(&machine->seed) % 6;

            machine->has_landings = machine->now_ns > 1000;
            run_function(machine, name, 1000, 50 + name);
        }
        zones_free(&machine->zones);
        assert_int_equal(events.count, machine->calls);
        for (const struct mpitrace_event *event = events.at; event < events.at + events.count; event++) {
            if (event->flags & MPITRACE_UNTIMED)
                continue;
            assert_int_equal(event->exit_ns, machine->true_exit_ns[event->enter_ns]);
            timed++;
        }
        assert_true(timed > events.count * (machine->throws ? 70 : 95) / 100);
        assert_int_not_equal(watched, 0);
        free(machine);
        forget_events(state);
    }
}

static void call(struct runtime *runtime, int32_t tid, uint32_t roles, uint64_t first, uint64_t second)
{
    runtime_take(runtime,
                 &(struct extras_record){.roles = roles,
                                         .tid = tid,
                                         .time_ns = 1,
                                         .ip = roles,
                                         .sp = roles & EXTRAS_RETURNED ? 1008 : 1000,
                                         .values = {first, second}},
                 (uint32_t)tid);
}

static void assert_block(size_t index, enum mpitrace_kind kind, uint64_t address, int64_t bytes,
                         uint32_t stack)
{
    assert_true(index < events.count);
    assert_int_equal(events.at[index].kind, kind);
    assert_int_equal(events.at[index].handle, address);
    assert_int_equal(events.at[index].value, bytes);
    assert_int_equal(events.at[index].stack, stack);
}

static void a_block_may_be_reused_while_realloc_still_runs(void **state)
{
    struct runtime runtime = {.outlet = &outlet};

    (void)state;
    call(&runtime, 1, EXTRAS_MALLOC, 10, 0);
    call(&runtime, 1, EXTRAS_MALLOC | EXTRAS_RETURNED, 0xa0, 0);
    call(&runtime, 1, EXTRAS_MALLOC | EXTRAS_RETURNED, 0xa0, 0); /* perf events repeat returns */
    call(&runtime, 1, EXTRAS_REALLOC, 0xa0, 500);
    call(&runtime, 2, EXTRAS_MALLOC, 12, 0);
    call(&runtime, 2, EXTRAS_MALLOC | EXTRAS_RETURNED, 0xa0, 0);
    call(&runtime, 1, EXTRAS_REALLOC | EXTRAS_RETURNED, 0xb0, 0);
    call(&runtime, 3, EXTRAS_FREE, 0xa0, 0);
    call(&runtime, 3, EXTRAS_FREE, 0xc0, 0); /* older than the trace */
    call(&runtime, 3, EXTRAS_LOCK_WAIT, 0xd0, 0);
    runtime_flush(&runtime, 9);
    runtime_free(&runtime);
    assert_int_equal(events.count, 6);
    assert_block(0, MPITRACE_ALLOC, 0xa0, 10, 1);
    assert_block(1, MPITRACE_ALLOC, 0xa0, 12, 2);
    assert_block(2, MPITRACE_FREE, 0xa0, 10, 1);
    assert_block(3, MPITRACE_ALLOC, 0xb0, 500, 1);
    assert_block(4, MPITRACE_FREE, 0xa0, 12, 2);
    assert_block(5, MPITRACE_LOCK, 0xd0, 0, 3);
    assert_int_equal(events.at[5].flags, MPITRACE_IN_PROGRESS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_people_write_names),
        cmocka_unit_test(only_real_rets_get_probes),
        cmocka_unit_test(landings_follow_calls),
        cmocka_unit_test(plans_with_strange_points_are_refused),
        cmocka_unit_test_teardown(every_call_is_counted_and_every_time_is_true, forget_events),
        cmocka_unit_test_teardown(a_block_may_be_reused_while_realloc_still_runs, forget_events)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
