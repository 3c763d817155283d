/* Reads the return addresses that return probes have taken off a thread's stack. It attaches to nothing. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/callers.h"
#include "bpf/kernel_uprobes.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};
#pragma clang attribute pop

SEC("iter/task")
int read_callers(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct hidden_callers callers = {0};

    if (!task)
        return 0;
    struct return_instance *each = BPF_CORE_READ(task, utask, return_instances);
    callers.trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
    for (int i = 0; each && i < MOST_HIDDEN_CALLERS; i++, each = BPF_CORE_READ(each, next)) {
        callers.list[i].slot = BPF_CORE_READ(each, stack);
        callers.list[i].address = BPF_CORE_READ(each, orig_ret_vaddr);
    }
    bpf_seq_write(context->meta->seq, &callers, sizeof callers);
    return 0;
}
