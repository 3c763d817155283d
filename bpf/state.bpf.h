/* The maps, and the little that the capture programs read of the kernel. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf/records.h"

/*
 * A global function is verified once, not at each call: loops of them keep loading fast on any kernel. Before
 * Linux 6.13 a chain of calls has 8 frames and 512 bytes of stack in all, which tests/qemu/check_stack.py
 * checks.
 */
#define GLOBAL __attribute__((noinline))
#define INLINE static __always_inline

/* Keeps the compiler from dropping a bound that it can prove and the verifier cannot. */
#define WITHIN(index, limit)                                                                                 \
    ({                                                                                                       \
        __u64 at_ = (index);                                                                                 \
        asm volatile("" : "+r"(at_));                                                                        \
        at_ &((limit)-1);                                                                                    \
    })

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct xol_area {
    unsigned long vaddr;
};
struct uprobes_state {
    struct xol_area *xol_area;
};
struct mm_struct {
    struct uprobes_state uprobes_state;
};
struct upid {
    int nr;
};
struct pid {
    struct upid numbers[1];
};
struct inode {
    unsigned long i_ino;
};
struct proc_inode {
    struct pid *pid;
    struct inode vfs_inode;
};
struct file {
    struct inode *f_inode;
};
struct fdtable {
    struct file **fd;
};
struct files_struct {
    struct fdtable *fdt;
};
struct task_struct {
    struct mm_struct *mm;
    struct files_struct *files;
};
#pragma clang attribute pop

/* x86-64's struct pt_regs, which is part of the kernel's ABI. */
struct registers {
    __u64 general[15];
    __u64 orig_rax, rip, cs, eflags, rsp, ss;
};
#define REGISTER_RAX 10

enum object_kind {
    OBJECT_COMM,
    OBJECT_WINDOW,
    OBJECT_FILE,
    OBJECT_MESSAGE,
    OBJECT_PERSISTENT,
    OBJECT_OPEN
};

/* A window or file, a matched message, a persistent request or, in MODE_TALLY, an open one. */
struct object {
    struct comm comm;
    struct row row;
    __u64 real;     /* see layout.request_real */
    __u64 enter_ns; /* of an open request */
    __u32 function;
};

#define MAP(name, kind, entries, flags, key_type, value_type)                                                \
    struct {                                                                                                 \
        __uint(type, kind);                                                                                  \
        __uint(max_entries, entries);                                                                        \
        __uint(map_flags, flags);                                                                            \
        __type(key, key_type);                                                                               \
        __type(value, value_type);                                                                           \
    } name SEC(".maps")

MAP(slots, BPF_MAP_TYPE_ARRAY, MAX_SLOTS, BPF_F_MMAPABLE, __u32, struct slot);
MAP(slot_of_tgid, BPF_MAP_TYPE_HASH, MAX_SLOTS, 0, __u32, __u32);
MAP(threads, BPF_MAP_TYPE_HASH, 16384, BPF_F_NO_PREALLOC, __u32, struct thread);
MAP(comms, BPF_MAP_TYPE_HASH, 1 << 16, BPF_F_NO_PREALLOC, struct object_key, struct comm);
MAP(objects, BPF_MAP_TYPE_HASH, 1 << 16, BPF_F_NO_PREALLOC, struct object_key, struct object);
MAP(spills, BPF_MAP_TYPE_HASH, 16384, BPF_F_NO_PREALLOC, struct spill_key, struct spill);
MAP(pairs, BPF_MAP_TYPE_HASH, 1 << 16, BPF_F_NO_PREALLOC, struct pair_key, struct pair_tally);
MAP(totals, BPF_MAP_TYPE_HASH, 1 << 16, BPF_F_NO_PREALLOC, struct total_key, struct total_tally);

/* A ring for each process: ranks share no lock, and one that floods loses only its own rows. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, MAX_SLOTS);
    __type(key, __u32);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, 4096);
        });
} rings SEC(".maps");

const volatile struct descriptor descriptors[MAX_FUNCTIONS];

/* For new map entries that are too large for the stack. */
static const union {
    struct thread thread;
    struct spill spill;
    struct total_tally total;
} blank;

INLINE const volatile struct descriptor *descriptor_of(const struct thread *thread)
{
    return &descriptors[WITHIN(thread->function, MAX_FUNCTIONS)];
}

INLINE __u64 argument(const struct thread *thread, __u32 position)
{
    return thread->arguments[WITHIN(position, MAX_ARGUMENTS)];
}

INLINE __u64 mix(__u64 hash, __u64 value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
    return hash ^ hash >> 32;
}

INLINE struct object_key key_of(const struct slot *slot, __u32 kind, __u64 handle)
{
    return (struct object_key){handle, slot->generation, kind};
}

INLINE struct object *object_find(const struct slot *slot, __u32 kind, __u64 handle)
{
    struct object_key key = key_of(slot, kind, handle);

    return bpf_map_lookup_elem(&objects, &key);
}

/* A new one of zeroes, to be filled in place: there is no room for a copy on the stack. */
INLINE struct object *object_make(const struct slot *slot, __u32 kind, __u64 handle)
{
    struct object_key key = key_of(slot, kind, handle);

    return bpf_map_update_elem(&objects, &key, &blank, BPF_ANY) ? NULL : bpf_map_lookup_elem(&objects, &key);
}

INLINE void object_forget(const struct slot *slot, __u32 kind, __u64 handle)
{
    struct object_key key = key_of(slot, kind, handle);

    bpf_map_delete_elem(&objects, &key);
}
