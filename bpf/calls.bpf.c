/* One entry and one return program serve every MPI function; the probe's cookie tells which it is. */
#include "bpf/returns.bpf.h"

/* The kernel keeps its tracing helpers for programs under a licence that is compatible with the GPL. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* A forked child inherits the traps, and a slot may have passed to another process while links close. */
INLINE struct slot *slot_of(__u64 cookie, __u64 pid_tgid)
{
    __u32 index = (cookie >> COOKIE_SLOT_SHIFT) % MAX_SLOTS;
    struct slot *slot = bpf_map_lookup_elem(&slots, &index);

    return slot && slot->tgid == pid_tgid >> 32 ? slot : NULL;
}

/* For the estimate of the slowdown, which need not be exact between threads. */
INLINE void count_hit(struct slot *slot, __u64 cookie)
{
    slot->hits++;
    if (cookie & COOKIE_STEPPED)
        slot->stepped_hits++;
}

INLINE struct thread *thread_find(struct slot *slot, __u32 tid)
{
    return slot->first.tid == tid ? &slot->first : bpf_map_lookup_elem(&threads, &tid);
}

GLOBAL int thread_add(struct slot *slot, __u32 tid)
{
    if (!slot)
        return 0;
    if (__sync_val_compare_and_swap(&slot->first.tid, 0, tid))
        bpf_map_update_elem(&threads, &tid, &blank, BPF_ANY);
    struct thread *thread = thread_find(slot, tid);
    if (!thread)
        return 0;
    thread->tid = tid;
    thread->slot = slot->index;
    thread->generation = slot->generation;
    __sync_fetch_and_add(&slot->threads, 1);
    RING_RESERVE(record_thread, RECORD_THREAD);
    if (!record)
        return 0;
    bpf_get_current_comm(record->name, sizeof record->name);
    RING_SUBMIT();
    return 0;
}

/* While a call runs, the kernel's trampoline stands in for its return address. After a longjmp it soon does
 * not. */
INLINE bool call_is_running(const struct thread *thread, __u64 sp)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();

    return sp <= thread->sp &&
           read_word(thread->sp) == BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
}

/* A call that was left by a longjmp. */
GLOBAL int call_abandon(struct slot *slot, struct thread *thread)
{
    if (!thread)
        return 0;
    thread->failed = 1;
    thread->exit_ns = thread->enter_ns;
    thread->rows[0].flags |= ROW_UNTIMED;
    thread->rows[1].flags |= ROW_UNTIMED;
    rows_finish(slot, thread);
    thread->sp = 0;
    return 0;
}

/* A communicator that is freed inside another call gets no row, but its handle will be used again. */
INLINE void nested_call(struct slot *slot, __u64 cookie, __u64 handle)
{
    if (descriptors[WITHIN(cookie, MAX_FUNCTIONS)].freed_comm)
        comm_forget(slot, handle_at(slot, handle));
}

INLINE int call_begin(struct slot *slot, struct thread *thread)
{
    if (!slot || !thread)
        return 0;
    const volatile struct descriptor *descriptor = descriptor_of(thread);

    thread->failed = thread->ended = thread->handle_count = 0;
    slot->last_tid = thread->tid;
    /* Without return probes, what MPI_Init has set up shows at the next call. */
    if (!slot->settled || (!slot->identified && slot->mode & MODE_ENTRY_ONLY))
        settle(slot);
    if (!slot->identified && descriptor->shape != SHAPE_INIT)
        world_send(slot, thread);
    if (!slot->init_ns && descriptor->shape == SHAPE_INIT)
        slot->init_ns = thread->enter_ns;
    if (!slot->heard_ns)
        slot->heard_ns = thread->enter_ns;
    if ((slot->mode & MODE_MUTED || slot->recheck) && slot->threads == 1) {
        slot->recheck = slot->mode & MODE_MUTED;
        watch_check_all(slot, thread);
    }
    rows_build(slot, thread);
    if (descriptor->requests)
        handles_copy(slot, thread);
    else if ((thread->row_count > 1 || (slot->needs_proof && descriptor->recv.peer)) &&
             slot->layout.abi != ABI_OPENMPI && descriptor->status &&
             (__s64)argument(thread, descriptor->status) == slot->layout.constants.status_ignore)
        free_list_note(slot, thread);
    if (descriptor->freed_comm || descriptor->freed_object || descriptor->shape == SHAPE_RELEASE)
        objects_retire(slot, thread);
    return 0;
}

INLINE void call_end(struct thread *thread)
{
    if (thread->handle_count > INLINE_HANDLES)
        handles_release(thread);
    thread->sp = 0;
}

INLINE void registers_copy(__u64 *held, const volatile struct registers *registers)
{
#pragma unroll
    for (int i = 0; i < 16; i++)
        held[i] = i < 15 ? registers->general[i] : 0;
}

/* These two have frames of their own, so that their copies do not lie under every chain of calls. */
static __attribute__((noinline)) __u64 first_argument(const struct registers *registers, __u64 cookie)
{
    __u64 held[16];

    registers_copy(held, registers);
    return held[WITHIN(cookie >> COOKIE_HOLDER_SHIFT, 16)];
}

static __attribute__((noinline)) void arguments_copy(struct thread *thread, const struct registers *registers,
                                                     __u64 cookie)
{
    __u64 held[16];

    registers_copy(held, registers);
    thread->rbp = held[WITHIN(cookie >> (COOKIE_HOLDER_SHIFT + 4 * REGISTER_ARGUMENTS), 16)];
#pragma unroll
    for (int i = 0; i < REGISTER_ARGUMENTS; i++)
        thread->arguments[1 + i] = held[WITHIN(cookie >> (COOKIE_HOLDER_SHIFT + 4 * i), 16)];
#pragma unroll
    for (int i = 1; i <= STACK_ARGUMENTS; i++)
        thread->arguments[REGISTER_ARGUMENTS + i] = thread->top[i];
}

/* Gives the return address. The arguments come with it, since a read costs as much whatever its size. */
INLINE __u64 top_read(struct thread *thread, __u64 cookie, __u64 sp)
{
    __u64 bytes = 8 + 8ULL * descriptors[WITHIN(cookie, MAX_FUNCTIONS)].stack_arguments;

    asm volatile("" : "+r"(bytes));
    if (bytes <= sizeof thread->top)
        bpf_probe_read_user(thread->top, bytes, (const void *)sp);
    return thread->top[0];
}

SEC("uprobe")
int on_entry(struct registers *registers)
{
    __u64 cookie = bpf_get_attach_cookie(registers), pid_tgid = bpf_get_current_pid_tgid();
    struct slot *slot = slot_of(cookie, pid_tgid);
    __u64 sp = registers->rsp + 8 * (__u8)(cookie >> COOKIE_PUSHED_SHIFT);

    if (!slot || !(cookie & COOKIE_APART) != !(slot->mode & MODE_ENTRY_ONLY))
        return 0;
    count_hit(slot, cookie);
    if ((slot->mode & MODE_OFF && !(cookie & COOKIE_LIFE)) ||
        (cookie & COOKIE_POLL && slot->mode & MODE_MUTED))
        return 0;
    struct thread *thread = thread_find(slot, pid_tgid);
    if (!thread) {
        thread_add(slot, pid_tgid);
        thread = thread_find(slot, pid_tgid);
    }
    if (!thread) {
        __sync_fetch_and_add(&slot->lost_rows, 1);
        return 0;
    }
    __u64 caller = top_read(thread, cookie, sp);
    if (range_has(&slot->inner, caller) || (thread->sp && call_is_running(thread, sp))) {
        nested_call(slot, cookie, first_argument(registers, cookie));
        return 0;
    }
    if (thread->sp && thread->generation == slot->generation && !(descriptor_of(thread)->traits & TRAIT_POLL))
        call_abandon(slot, thread);
    thread->sp = 0;
    thread->generation = slot->generation;
    thread->function = cookie & (MAX_FUNCTIONS - 1);
    thread->large = cookie & COOKIE_LARGE;
    thread->return_address = caller;
    arguments_copy(thread, registers, cookie);
    thread->enter_ns = bpf_ktime_get_ns();
    call_begin(slot, thread);
    thread->sp = sp;
    if (!(slot->mode & MODE_ENTRY_ONLY))
        return 0;
    /* Without its result, a poll is not known to deserve a row. */
    thread->exit_ns = thread->enter_ns;
    if (descriptor_of(thread)->shape == SHAPE_START && thread->handle_count)
        requests_each(slot, thread);
    else if (!(descriptor_of(thread)->traits & TRAIT_POLL))
        rows_finish(slot, thread);
    call_end(thread);
    return 0;
}

SEC("uretprobe")
int on_return(struct registers *registers)
{
    __u64 now_ns = bpf_ktime_get_ns(), pid_tgid = bpf_get_current_pid_tgid();
    struct slot *slot = slot_of(bpf_get_attach_cookie(registers), pid_tgid);
    struct thread *thread = slot ? thread_find(slot, pid_tgid) : NULL;

    if (!thread || thread->sp + 8 != registers->rsp)
        return 0;
    thread->exit_ns = now_ns;
    thread->failed =
        (__s32)registers->general[REGISTER_RAX] != 0 && descriptor_of(thread)->shape != SHAPE_MARK;
    if (thread->generation == slot->generation || bpf_get_attach_cookie(registers) & COOKIE_LIFE)
        call_finish(slot, thread);
    slot->last_tid = thread->tid;
    call_end(thread);
    return 0;
}

/* Open MPI's way out of every successful poll: it gets the address of the request's handle. */
SEC("uprobe")
int on_request_free(struct registers *registers)
{
    __u64 cookie = bpf_get_attach_cookie(registers), pid_tgid = bpf_get_current_pid_tgid();
    struct slot *slot = slot_of(cookie, pid_tgid);
    struct thread *thread = slot ? thread_find(slot, pid_tgid) : NULL;

    if (!slot || (slot->mode & (MODE_OFF | MODE_MUTED)) != MODE_MUTED)
        return 0;
    if (!thread) {
        thread_add(slot, pid_tgid);
        thread = thread_find(slot, pid_tgid);
    }
    count_hit(slot, cookie);
    if (!thread || (thread->sp && call_is_running(thread, registers->rsp)))
        return 0;
    struct record_done done = {.variable = first_argument(registers, cookie), .alone_ns = bpf_ktime_get_ns()};
    done.request = read_word(done.variable);
    status_read(slot, done.request + slot->layout.request_status, &done.outcome);
    watch_remove(slot, done.request);
    done_emit(slot, thread, &done);
    return 0;
}

SEC("raw_tp/sched_process_exit")
int on_thread_exit(void *context)
{
    __u32 tid = bpf_get_current_pid_tgid();
    const struct thread *thread = bpf_map_lookup_elem(&threads, &tid);

    (void)context;
    /* One that dies inside a call stays, to be reported; userspace then removes it. */
    if (thread && !thread->sp)
        bpf_map_delete_elem(&threads, &tid);
    return 0;
}

/* The new program may be setuid, and has its library elsewhere in any case. */
SEC("raw_tp/sched_process_exec")
int on_exec(void *context)
{
    __u32 tgid = bpf_get_current_pid_tgid() >> 32;
    const __u32 *index = bpf_map_lookup_elem(&slot_of_tgid, &tgid);
    struct slot *slot = index ? bpf_map_lookup_elem(&slots, index) : NULL;

    (void)context;
    if (slot && slot->tgid == tgid)
        slot->tgid = 0;
    return 0;
}

/* Run by hand, with a descriptor of a process's folder in /proc: gives its PID as the probes will see it. */
SEC("raw_tp")
int kernel_pid_of(__u64 *arguments)
{
    const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
    struct file **files = BPF_CORE_READ(task, files, fdt, fd), *file;

    bpf_probe_read_kernel(&file, sizeof file, files + arguments[0]);
    const struct proc_inode *inode = (const void *)BPF_CORE_READ(file, f_inode) -
                                     __builtin_preserve_field_info(((struct proc_inode *)0)->vfs_inode, 0);
    return BPF_CORE_READ(inode, pid, numbers[0].nr);
}
