#include "extras/zones.h"

#include <unistd.h>

#include "base/alloc.h"

#define MAX_DEPTH 65536

struct open_zone {
    uint64_t sp, return_address;
    int64_t enter_ns;
    uint32_t name;
    bool jumps_out;
    bool watched; /* its return address had a working probe when it began */
};

struct thread {
    VEC(struct open_zone) open;
    int32_t tid;
};

static struct open_zone *innermost(const struct thread *thread)
{
    return thread && thread->open.count ? &thread->open.at[thread->open.count - 1] : NULL;
}

static void end_zone(struct zones *zones, struct thread *thread, int64_t exit_ns, uint32_t flags)
{
    const struct open_zone *zone = &thread->open.at[--thread->open.count];
    struct mpitrace_event event = {.kind = MPITRACE_ZONE,
                                   .flags = flags,
                                   .enter_ns = zone->enter_ns,
                                   .exit_ns = flags & MPITRACE_UNTIMED ? zone->enter_ns : exit_ns,
                                   .name = zone->name,
                                   .value = (int64_t)thread->open.count};

    zones->untimed += !!(flags & MPITRACE_UNTIMED);
    zones->outlet->send(zones->outlet, thread->tid, &event);
}

/* It may have left by a way that the plan did not foresee, which a probe at its caller shows next time. */
static void abandon(struct zones *zones, struct thread *thread)
{
    zones->outlet->watch(zones->outlet, innermost(thread)->return_address);
    end_zone(zones, thread, 0, MPITRACE_UNTIMED);
}

/* The stack has shrunk to sp. Ends the zones whose return addresses are no longer on it. */
static bool unwind_to(struct zones *zones, struct thread *thread, uint64_t sp, uint64_t returned_to,
                      int64_t now_ns)
{
    bool ended = false;

    for (const struct open_zone *zone; (zone = innermost(thread)) && zone->sp < sp;) {
        if (zone->sp + 8 == sp && zone->return_address == returned_to) {
            end_zone(zones, thread, now_ns, 0);
            ended = true;
        } else {
            abandon(zones, thread);
        }
    }
    return ended;
}

/* Whether the open zones that have the new one's stack pointer may have jumped to it, and so still run. */
static bool is_tail_call(const struct thread *thread, const struct open_zone *fresh)
{
    for (size_t i = thread->open.count; i && thread->open.at[i - 1].sp == fresh->sp; i--) {
        const struct open_zone *zone = &thread->open.at[i - 1];

        if (!zone->jumps_out || !zone->watched || zone->return_address != fresh->return_address ||
            zone->name == fresh->name)
            return false;
    }
    return true;
}

static void begin_zone(struct zones *zones, struct thread *thread, struct open_zone fresh)
{
    if (!is_tail_call(thread, &fresh))
        while (innermost(thread) && innermost(thread)->sp == fresh.sp)
            abandon(zones, thread);
    if (thread->open.count == MAX_DEPTH)
        abandon(zones, thread);
    *VEC_PUSH(thread->open) = fresh;
    if (fresh.jumps_out && !fresh.watched)
        zones->outlet->watch(zones->outlet, fresh.return_address);
}

bool zones_take(struct zones *zones, const struct extras_record *record, uint32_t name, bool jumps_out)
{
    struct thread *thread = map_get_pointer(&zones->threads, (uint32_t)record->tid);
    bool is_landing = record->roles & EXTRAS_LANDING;
    uint64_t place = record->ip - (is_landing ? record->function : 0);
    int64_t now_ns = (int64_t)record->time_ns;

    if (is_landing)
        map_put(&zones->landings, place, 1);
    /* A return address may itself be a ret with a probe, and that probe may run before the landing's. */
    bool ended = unwind_to(zones, thread, record->sp, place, now_ns);
    if (record->roles & EXTRAS_FRAME)
        zones->outlet->send(zones->outlet, record->tid,
                            &(struct mpitrace_event){
                                .kind = MPITRACE_FRAME, .enter_ns = now_ns, .exit_ns = now_ns, .name = name});
    if (record->roles & EXTRAS_ZONE) {
        if (!thread) {
            thread = alloc_copy(&(struct thread){.tid = record->tid}, sizeof *thread);
            map_put_pointer(&zones->threads, (uint32_t)record->tid, thread);
        }
        begin_zone(zones, thread,
                   (struct open_zone){record->sp, record->values[0], now_ns, name, jumps_out,
                                      map_get(&zones->landings, record->values[0])});
    }
    /* The ret's own zone, and those that reached it by tail calls. */
    for (; record->roles & EXTRAS_RET && innermost(thread) && innermost(thread)->sp == record->sp;
         ended = true) {
        if (ended || innermost(thread)->name == name)
            end_zone(zones, thread, now_ns, 0);
        else
            abandon(zones, thread);
    }
    if (thread && !thread->open.count) {
        map_remove(&zones->threads, (uint32_t)record->tid);
        VEC_FREE(thread->open);
        free(thread);
    }
    return ended;
}

static bool is_running(const struct open_zone *zone, int memory)
{
    uint64_t word = 0;

    /* One that jumps out may have returned before its caller had a probe, and left the word behind. */
    return memory >= 0 && (!zone->jumps_out || zone->watched) &&
           pread(memory, &word, sizeof word, (off_t)zone->sp) == sizeof word && word == zone->return_address;
}

void zones_flush(struct zones *zones, int memory, int64_t now_ns)
{
    MAP_EACH (slot, &zones->threads) {
        struct thread *thread = (struct thread *)(uintptr_t)slot->value;

        for (const struct open_zone *zone; (zone = innermost(thread));)
            end_zone(zones, thread, now_ns > zone->enter_ns ? now_ns : zone->enter_ns,
                     is_running(zone, memory) ? MPITRACE_IN_PROGRESS : MPITRACE_UNTIMED);
        VEC_FREE(thread->open);
        free(thread);
    }
    map_free(&zones->threads);
}

void zones_free(struct zones *zones)
{
    zones_flush(zones, -1, 0);
    map_free(&zones->landings);
}
