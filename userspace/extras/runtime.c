#include "extras/runtime.h"

#include "base/alloc.h"

#define SIZE_BITS 40 /* of an entry in blocks; the stack's index plus one is in the rest */

struct call {
    struct extras_record record;
    uint32_t stack;
    uint64_t old_block; /* realloc's */
};

static uint64_t call_key(const struct extras_record *record)
{
    return (uint64_t)(uint32_t)record->tid << 1 | !!(record->roles & EXTRAS_LOCK_WAIT);
}

static uint64_t take_block(struct runtime *runtime, uint64_t address)
{
    uint64_t block = map_get(&runtime->blocks, address);

    if (block)
        map_remove(&runtime->blocks, address);
    return block;
}

static void send_block(struct runtime *runtime, enum mpitrace_kind kind, const struct extras_record *when,
                       uint64_t address, uint64_t block)
{
    struct mpitrace_event event = {.kind = kind,
                                   .enter_ns = (int64_t)when->time_ns,
                                   .exit_ns = (int64_t)when->time_ns,
                                   .handle = address,
                                   .stack = (uint32_t)(block >> SIZE_BITS) - 1,
                                   .value = (int64_t)(block & ((1ULL << SIZE_BITS) - 1))};

    if (block)
        runtime->outlet->send(runtime->outlet, when->tid, &event);
}

static uint64_t bytes_asked(const struct extras_record *call)
{
    if (call->roles & EXTRAS_CALLOC)
        return call->values[0] * call->values[1];
    return call->values[call->roles & EXTRAS_MALLOC ? 0 : call->roles & EXTRAS_POSIX_MEMALIGN ? 2 : 1];
}

static void end_allocation(struct runtime *runtime, const struct call *call, const struct extras_record *end)
{
    uint64_t bytes = bytes_asked(&call->record), address = end->values[0], old = call->record.values[0];

    if (call->old_block && !address && bytes)
        map_put(&runtime->blocks, old, call->old_block); /* a realloc that fails keeps it */
    else
        send_block(runtime, MPITRACE_FREE, end, old, call->old_block);
    if (!address)
        return;
    /* A block that is handed out again was freed, even if that record was lost. */
    send_block(runtime, MPITRACE_FREE, end, address, take_block(runtime, address));
    if (runtime->blocks.count >= RUNTIME_MAX_BLOCKS || bytes >> SIZE_BITS ||
        (call->stack + 1) >> (64 - SIZE_BITS)) {
        runtime->dropped++;
        return;
    }
    uint64_t block = (uint64_t)(call->stack + 1) << SIZE_BITS | bytes;
    map_put(&runtime->blocks, address, block);
    send_block(runtime, MPITRACE_ALLOC, end, address, block);
}

static void end_wait(struct runtime *runtime, const struct call *call, int64_t exit_ns, uint32_t flags)
{
    struct mpitrace_event event = {.kind = MPITRACE_LOCK,
                                   .flags = flags,
                                   .enter_ns = (int64_t)call->record.time_ns,
                                   .exit_ns = exit_ns,
                                   .handle = call->record.values[0],
                                   .stack = call->stack};

    runtime->outlet->send(runtime->outlet, call->record.tid, &event);
}

static void begin_call(struct runtime *runtime, struct call *open, const struct extras_record *record,
                       uint32_t stack)
{
    /* Allocators call each other, also by tail calls, and only the outermost call counts. */
    if (open &&
        (record->sp < open->record.sp || (record->sp == open->record.sp && record->ip != open->record.ip)))
        return;
    struct call call = {*record, stack, 0};
    /* Taken out now: another thread may be given the address before this one has returned. */
    if (record->roles & EXTRAS_REALLOC)
        call.old_block = take_block(runtime, record->values[0]);
    free(open);
    map_put_pointer(&runtime->calls, call_key(record), alloc_copy(&call, sizeof call));
}

void runtime_take(struct runtime *runtime, const struct extras_record *record, uint32_t stack)
{
    struct call *open = map_get_pointer(&runtime->calls, call_key(record));

    if (record->roles & EXTRAS_FREE) {
        send_block(runtime, MPITRACE_FREE, record, record->values[0], take_block(runtime, record->values[0]));
    } else if (!(record->roles & EXTRAS_RETURNED)) {
        begin_call(runtime, open, record, stack);
    } else if (open && record->sp == open->record.sp + 8 && record->roles & open->record.roles) {
        if (record->roles & EXTRAS_LOCK_WAIT)
            end_wait(runtime, open, (int64_t)record->time_ns, 0);
        else
            end_allocation(runtime, open, record);
        map_remove(&runtime->calls, call_key(record));
        free(open);
    }
}

void runtime_flush(struct runtime *runtime, int64_t now_ns)
{
    MAP_EACH (slot, &runtime->calls) {
        struct call *call = (struct call *)(uintptr_t)slot->value;

        if (call->record.roles & EXTRAS_LOCK_WAIT && now_ns > (int64_t)call->record.time_ns)
            end_wait(runtime, call, now_ns, MPITRACE_IN_PROGRESS);
        free(call);
    }
    map_free(&runtime->calls);
}

void runtime_free(struct runtime *runtime)
{
    runtime_flush(runtime, 0);
    map_free(&runtime->blocks);
}
