/* Walks user stacks that have no frame pointers, and sees through what uprobes do to them. */
#pragma once

#include "bpf/kernel_uprobes.bpf.h"

#define MAX_RETURN_PROBES 64 /* the kernel's limit for one thread */
#define MAX_INNER_PROBES 4   /* of ours, inside an MPI call */
#define RED_ZONE 128
#define INT3 0xcc
/* Since Linux 6.11 the trampoline makes a system call, and then pops two registers and returns. */
#define TRAMPOLINE_FIRST_POP 13
#define TRAMPOLINE_SECOND_POP 15
#define TRAMPOLINE_RET 16

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1 << 17);
    __type(key, struct extras_rule_key);
    __type(value, struct extras_rule);
} rules SEC(".maps");

static __always_inline struct task_struct *this_task(void)
{
    return (struct task_struct *)bpf_get_current_task();
}

/* The page where probed instructions are stepped. A return probe makes its function return to its start. */
static __always_inline __u64 probe_page(void)
{
    struct task_struct *task = this_task();

    return BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
}

static __always_inline struct return_instance *newest_return_probe(void)
{
    struct task_struct *task = this_task();

    return BPF_CORE_READ(task, utask, return_instances);
}

static __always_inline bool runs_life_call(struct task_struct *task, const struct extras_process *process)
{
    struct return_instance *each = BPF_CORE_READ(task, utask, return_instances);

    for (int i = 0; each && i < MAX_INNER_PROBES; i++, each = BPF_CORE_READ(each, next)) {
        __u64 probe = BPF_CORE_READ(each, func);

        for (int j = 0; j < EXTRAS_LIFE_PROBES; j++)
            if (probe == process->life[j])
                return true;
    }
    return false;
}

/* Whether this thread or the main one is in MPI_Init or MPI_Finalize. */
static __always_inline bool mpi_starts_or_ends(const struct extras_process *process)
{
    struct task_struct *task = this_task(), *leader = BPF_CORE_READ(task, group_leader);

    return runs_life_call(task, process) || (leader != task && runs_life_call(leader, process));
}

/* The return address at this place in the stack, or 0. Not static, so that it is verified only once. */
__noinline __u64 return_address(__u64 slot, __u64 trampoline)
{
    __u64 address = 0;

    bpf_probe_read_user(&address, sizeof address, (void *)slot);
    if (address != trampoline)
        return address;
    struct return_instance *each = newest_return_probe();
    for (int i = 0; each && i < MAX_RETURN_PROBES; i++, each = BPF_CORE_READ(each, next))
        if (BPF_CORE_READ(each, stack) == slot)
            return BPF_CORE_READ(each, orig_ret_vaddr);
    return 0;
}

/* Goes on from stack->frames[0], stack->sp and stack->bp. */
static __always_inline enum extras_walk walk(struct extras_stack *stack, __u64 space, __u64 trampoline)
{
    struct extras_rule_key key = {space, stack->frames[0]};

    for (int i = 1; i < EXTRAS_MAX_FRAMES; i++) {
        const struct extras_rule *rule = bpf_map_lookup_elem(&rules, &key);

        stack->count = i;
        if (!rule)
            return EXTRAS_WALK_NO_RULE;
        if (rule->base == EXTRAS_NO_CALLER)
            return EXTRAS_WALK_ENDED;
        __u64 frame = (rule->base == EXTRAS_FROM_RBP ? stack->bp : stack->sp) + rule->offset;
        __u64 caller = return_address(frame - 8, trampoline);
        if (!caller || frame <= stack->sp)
            return EXTRAS_WALK_CUT;
        if (rule->rbp_offset)
            bpf_probe_read_user(&stack->bp, sizeof stack->bp, (void *)(frame + rule->rbp_offset));
        stack->sp = frame;
        stack->frames[i] = key.address = caller - 1;
    }
    stack->count = EXTRAS_MAX_FRAMES;
    return EXTRAS_WALK_CUT;
}

/* Sends the record with a copy of the stack after it. pages must be a constant. */
static __always_inline bool send_with_copy(const struct extras_stack *stack, __u64 trampoline, int pages)
{
    struct extras_stack *whole = bpf_ringbuf_reserve(&ring, sizeof *whole + pages * EXTRAS_PAGE, 0);
    __u64 start = (stack->sp - RED_ZONE) & -(__u64)EXTRAS_PAGE;

    if (!whole)
        return false;
    __u8 *copy = (__u8 *)(whole + 1);
    bpf_probe_read_kernel(whole, sizeof *whole, stack);
    whole->copy_start = start;
    /* A page that is not there reads as zeroes, and large frames have such pages in their middle. */
    for (int i = 0; i < pages; i++)
        bpf_probe_read_user(copy + i * EXTRAS_PAGE, EXTRAS_PAGE, (void *)(start + i * EXTRAS_PAGE));
    struct return_instance *each = newest_return_probe();
    for (int i = 0; each && i < MAX_RETURN_PROBES; i++, each = BPF_CORE_READ(each, next)) {
        __u64 original = BPF_CORE_READ(each, orig_ret_vaddr), at = BPF_CORE_READ(each, stack) - start;

        if (at <= (__u64)pages * EXTRAS_PAGE - 8 && *(__u64 *)(copy + at) == trampoline)
            *(__u64 *)(copy + at) = original;
    }
    bpf_ringbuf_submit(whole, BPF_RB_NO_WAKEUP);
    return true;
}

/* From sp to the top of its stack. Every thread but the main one has its own variables just above that. */
static __always_inline __u64 pages_in_use(__u64 sp)
{
    struct task_struct *task = this_task();
    __u64 start = (sp - RED_ZONE) & -(__u64)EXTRAS_PAGE;
    __u64 in_main = BPF_CORE_READ(task, mm, start_stack) - start;
    __u64 in_other = BPF_CORE_READ(task, thread.fsbase) - start;

    return (in_main < in_other ? in_main : in_other) / EXTRAS_PAGE + 1;
}

/* Walks the stack and gives up the record, which was reserved in the ring. */
static __always_inline void send_stack(struct extras_stack *stack, __u64 space, __u64 trampoline)
{
    bool copied = false;

    stack->copy_start = 0;
    stack->walk = walk(stack, space, trampoline);
    if (stack->walk == EXTRAS_WALK_NO_RULE) {
        __u64 eighths =
            8 * bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) / bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE);
        __u64 pages = pages_in_use(stack->sp);
        /* Allocations come in bursts, which must leave room for the records and for the samples' copies. */
        bool is_sample = stack->head.roles & EXTRAS_SAMPLE;

        if (eighths >= (is_sample ? 7 : 5))
            copied = false;
        else if (pages <= 2)
            copied = send_with_copy(stack, trampoline, 2);
        else if (pages <= 4 || (!is_sample && eighths >= 2))
            copied = send_with_copy(stack, trampoline, 4);
        else
            copied = send_with_copy(stack, trampoline, EXTRAS_COPY_PAGES);
    }
    if (copied)
        bpf_ringbuf_discard(stack, BPF_RB_NO_WAKEUP);
    else
        bpf_ringbuf_submit(stack, BPF_RB_NO_WAKEUP);
}

/* A sample may find the thread in the middle of a probe. Gives the place in the program that it has reached.
 */
static __always_inline void leave_probe(struct registers *user, bool in_kernel, __u64 page)
{
    struct task_struct *task = this_task();
    struct return_instance *newest = newest_return_probe();
    __u8 previous = 0;

    if (page && user->ip - page < EXTRAS_PAGE) {
        __u64 step = user->ip - page;
        __u64 slot = user->sp + (step == TRAMPOLINE_RET ? 0 : step == TRAMPOLINE_SECOND_POP ? 8 : 16);

        if (BPF_CORE_READ(task, utask, active_uprobe)) {
            user->ip += BPF_CORE_READ(task, utask, vaddr) - BPF_CORE_READ(task, utask, xol_vaddr);
        } else if (step >= TRAMPOLINE_FIRST_POP && step <= TRAMPOLINE_RET &&
                   (!newest || BPF_CORE_READ(newest, stack) > slot)) {
            bpf_probe_read_user(&user->ip, sizeof user->ip, (void *)slot); /* the kernel has put it back */
            user->sp = slot + 8;
        } else if (newest) {
            user->ip = BPF_CORE_READ(newest, orig_ret_vaddr);
            user->sp = BPF_CORE_READ(newest, stack) + 8;
        }
    } else if (in_kernel && user->syscall == -1) {
        bpf_probe_read_user(&previous, sizeof previous, (void *)(user->ip - 1));
        /* A sample that was held up by the trap comes before the kernel has moved back to the probe. */
        user->ip -= previous == INT3;
    }
}
