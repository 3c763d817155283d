/* The kernel's own records of a thread's uprobes. libbpf finds the fields' real offsets when it loads. */
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct return_instance {
    unsigned long func, stack, orig_ret_vaddr;
    struct return_instance *next;
};

struct uprobe_task {
    unsigned long vaddr, xol_vaddr;
    struct uprobe *active_uprobe;
    struct return_instance *return_instances;
};

struct xol_area {
    unsigned long vaddr;
};

struct uprobes_state {
    struct xol_area *xol_area;
};

struct mm_struct {
    struct uprobes_state uprobes_state;
    unsigned long start_stack;
};

struct thread_struct {
    unsigned long fsbase;
};

struct task_struct {
    struct mm_struct *mm;
    struct uprobe_task *utask;
    struct task_struct *group_leader;
    struct thread_struct thread;
};
#pragma clang attribute pop
