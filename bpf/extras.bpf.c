/* Samples, zones, lock waits and allocations. Each probe sends what it sees, and userspace pairs the records.
 */
#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/extras.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The kernel's struct pt_regs on x86-64. */
struct registers {
    __u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
    __s64 syscall;
    __u64 ip, cs, flags, sp, ss;
};

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, EXTRAS_RING_BYTES);
} ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, EXTRAS_MAX_PROCESSES);
    __type(key, __s32);
    __type(value, __u32);
} slots SEC(".maps");

struct extras_process processes[EXTRAS_MAX_PROCESSES];

/* By thread: where posix_memalign is to store its result. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 1 << 14);
    __type(key, __u64);
    __type(value, __u64);
} results SEC(".maps");

#include "bpf/extras_stack.bpf.h"

static __always_inline struct extras_process *this_process(void)
{
    __s32 pid = bpf_get_current_pid_tgid() >> 32;
    const __u32 *slot = bpf_map_lookup_elem(&slots, &pid);
    __u64 index = slot ? *slot : EXTRAS_MAX_PROCESSES;
    struct extras_process *process = index < EXTRAS_MAX_PROCESSES ? &processes[index] : NULL;

    return process && !process->has_execed ? process : NULL;
}

/* The new program may be setuid. */
SEC("raw_tp/sched_process_exec")
int on_exec(void *context)
{
    struct extras_process *process = this_process();

    (void)context;
    if (process)
        process->has_execed = 1;
    return 0;
}

/* bytes must be a constant. */
static __always_inline void *reserve(struct extras_process *process, __u64 bytes, __u64 cookie,
                                     const struct registers *user)
{
    struct extras_record *record = bpf_ringbuf_reserve(&ring, bytes, 0);

    if (!record) {
        __sync_fetch_and_add(&process->lost, 1);
        return NULL;
    }
    __sync_fetch_and_add(&process->sent, 1);
    __u64 thread = bpf_get_current_pid_tgid();
    record->roles = (__u32)cookie;
    record->function = cookie >> 32;
    record->pid = thread >> 32;
    record->tid = (__s32)thread;
    record->time_ns = bpf_ktime_get_ns();
    record->lost = process->lost;
    record->ip = user->ip;
    record->sp = user->sp;
    record->values[0] = user->di;
    record->values[1] = user->si;
    record->values[2] = user->dx;
    return record;
}

SEC("perf_event")
int on_sample(const struct registers *interrupted)
{
    struct extras_process *process = this_process();
    struct registers user;

    if (!process ||
        bpf_probe_read_kernel(&user, sizeof user, (void *)bpf_task_pt_regs(bpf_get_current_task_btf())))
        return 0;
    __u64 page = probe_page();
    leave_probe(&user, (__s64)interrupted->ip < 0, page);
    struct extras_stack *stack = reserve(process, sizeof *stack, EXTRAS_SAMPLE, &user);
    if (!stack)
        return 0;
    stack->frames[0] = user.ip;
    stack->sp = user.sp;
    stack->bp = user.bp;
    send_stack(stack, process->space, page);
    return 0;
}

/* Zones, frames, and free. */
SEC("uprobe")
int on_place(struct registers *user)
{
    struct extras_process *process = this_process();
    __u64 cookie = bpf_get_attach_cookie(user);
    struct extras_record *record = process ? reserve(process, sizeof *record, cookie, user) : NULL;

    if (!record)
        return 0;
    if (cookie & EXTRAS_ZONE)
        record->values[0] = return_address(user->sp, probe_page());
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 0;
}

SEC("uprobe")
int on_call(struct registers *user)
{
    struct extras_process *process = this_process();
    __u64 cookie = bpf_get_attach_cookie(user), thread = bpf_get_current_pid_tgid(), result = user->di;

    if (!process)
        return 0;
    /* MPI starts with tens of thousands of allocations, in all ranks at once, which no ring would hold. */
    if (cookie & EXTRAS_ALLOCATES && mpi_starts_or_ends(process)) {
        struct extras_record *old =
            cookie & EXTRAS_REALLOC ? reserve(process, sizeof *old, EXTRAS_FREE, user) : NULL;

        if (old)
            bpf_ringbuf_submit(old, BPF_RB_NO_WAKEUP);
        return 0;
    }
    struct extras_stack *stack = reserve(process, sizeof *stack, cookie, user);
    if (!stack)
        return 0;
    if (cookie & EXTRAS_POSIX_MEMALIGN)
        bpf_map_update_elem(&results, &thread, &result, BPF_ANY);
    __u64 page = probe_page();
    stack->frames[0] = return_address(user->sp, page) - 1;
    stack->sp = user->sp + 8;
    stack->bp = user->bp;
    send_stack(stack, process->space, page);
    return 0;
}

SEC("uretprobe")
int on_return(struct registers *user)
{
    struct extras_process *process = this_process();
    __u64 cookie = bpf_get_attach_cookie(user), thread = bpf_get_current_pid_tgid(), result = user->ax;
    struct extras_record *record = process ? reserve(process, sizeof *record, cookie, user) : NULL;

    if (!record)
        return 0;
    if (cookie & EXTRAS_POSIX_MEMALIGN) {
        const __u64 *place = (int)result ? NULL : bpf_map_lookup_elem(&results, &thread);

        result = 0;
        if (place)
            bpf_probe_read_user(&result, sizeof result, (void *)*place);
    }
    record->values[0] = result;
    bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
    return 0;
}
