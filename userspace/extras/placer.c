#include "extras/placer.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "bpf/extras.h"
#include "extras/notes.h"

#define ANSWER_TIMEOUT_MS 10000
#define MAX_ANSWER_BYTES (1 << 20)
#define MAX_LANDINGS 4096
#define STRAY_ALLOWANCE 1000
#define STRAYS_PER_CALL 4

struct file_plan {
    struct plan plan;
    size_t first_function; /* in placer->functions */
    bool failed;
};

struct landing {
    struct probes probes;
    uint64_t useful, stray;
};

/* The answer, to be freed, or NULL. */
static void *ask(struct placement *placement, int file, uint64_t landing, size_t *bytes)
{
    struct helper *helper = &placement->helper;
    struct plan_question question = {landing};
    int err = 0;

    if (!helper->pid && !(err = helper_start(helper, PLAN_TASK, &placement->tracee->process, NULL, 0)))
        err = helper_send(helper->socket, placement->placer->wishes, sizeof(struct wishes), -1,
                          ANSWER_TIMEOUT_MS);
    if (!err)
        err = helper_send(helper->socket, &question, sizeof question, file, ANSWER_TIMEOUT_MS);
    void *answer =
        err ? NULL : helper_receive(helper->socket, MAX_ANSWER_BYTES, bytes, NULL, ANSWER_TIMEOUT_MS);
    if (!answer && helper->pid)
        helper_stop(helper);
    return answer;
}

/* One user's helper must not decide where another's probes go, and a file may be rewritten between jobs. */
static uint64_t plan_key(const struct placement *placement, const struct stat *file)
{
    uint64_t key = map_mix(map_mix(file->st_dev, file->st_ino), placement->tracee->process.owner.uid);

    return map_mix(map_mix(key, (uint64_t)file->st_ctim.tv_sec), (uint64_t)file->st_ctim.tv_nsec);
}

static const struct file_plan *get_plan(struct placement *placement, int fd)
{
    struct placer *placer = placement->placer;
    struct stat file = {0};
    size_t bytes = 0;

    fstat(fd, &file);
    struct file_plan *known = map_get_pointer(&placer->plans, plan_key(placement, &file));
    if (known && (!known->failed || !process_is_alive(&placement->tracee->process)))
        return known;
    known = known ? known : alloc_zeroed(1, sizeof *known);
    void *answer = ask(placement, fd, 0, &bytes);
    known->failed = !answer || !plan_unpack(&known->plan, answer, bytes);
    known->first_function = placer->functions.count;
    for (size_t i = 0; i < known->plan.functions.count; i++)
        *VEC_PUSH(placer->functions) = known->plan.functions.at[i];
    map_put_pointer(&placer->plans, plan_key(placement, &file), known);
    free(answer);
    return known;
}

/* The points that have one of the roles. Those of returns get EXTRAS_RETURNED. */
static int attach_some(struct placement *placement, const struct file_plan *file, int fd, int program,
                       uint32_t roles)
{
    bool at_return = program == placement->placer->on_return;
    VEC(struct probe_point) points = {0};
    uint32_t found = 0;

    for (size_t i = 0; i < file->plan.points.count; i++) {
        const struct plan_point *point = &file->plan.points.at[i];

        if (point->roles & roles)
            *VEC_PUSH(points) = (struct probe_point){
                point->offset, EXTRAS_COOKIE(point->roles | (at_return ? EXTRAS_RETURNED : 0),
                                             file->first_function + point->function)};
        found |= point->roles & roles;
    }
    int err =
        probes_attach(&placement->probes, &(struct probe_request){program, fd, placement->tracee->process.pid,
                                                                  at_return, points.at, points.count});
    placement->roles |= err ? 0 : found;
    VEC_FREE(points);
    return err;
}

static void attach_file(struct placement *placement, int fd, const char *path)
{
    const struct placer *placer = placement->placer;
    const struct file_plan *file = get_plan(placement, fd);
    struct job *job = placement->tracee->job;
    uint32_t awaited = placement->may_await ? EXTRAS_AWAITED : 0;

    if (file->failed && process_is_alive(&placement->tracee->process))
        notes_add(job, "%s could not be searched for functions to probe.", path);
    if (file->plan.functions.count > PLAN_MAX_FUNCTIONS)
        notes_add(
            job,
            "More than %d functions of %s match, so none of them is a zone or frame: narrow the pattern.",
            PLAN_MAX_FUNCTIONS, path);
    for (size_t i = 0; i < file->plan.functions.count; i++) {
        const struct plan_function *function = &file->plan.functions.at[i];

        placement->matched |= function->patterns;
        if (function->flags & PLAN_REFUSED && file->plan.functions.count <= PLAN_MAX_FUNCTIONS)
            notes_add(job,
                      "%s in %s is not timed: it has no safe place for a probe. Name its caller instead.",
                      function->name, path);
    }
    /* Ends before beginnings, so that nothing is seen to begin whose end would be missed. */
    int err = attach_some(placement, file, fd, placer->on_place,
                          EXTRAS_ZONE | EXTRAS_FRAME | EXTRAS_RET | (awaited ? EXTRAS_FREE : 0));
    err = err ? err : attach_some(placement, file, fd, placer->on_return, awaited);
    err = err ? err : attach_some(placement, file, fd, placer->on_call, awaited);
    if (err && err != -ESRCH)
        notes_add(job, "Zones, frames, locks or allocations in %s are missing: cannot probe it: %s.", path,
                  strerror(-err));
}

static bool has_other_code(const struct maps *some, const struct maps *others)
{
    for (size_t i = 0; i < some->list.count; i++) {
        const struct mapping *one = &some->list.at[i], *same = maps_find(others, one->start);

        if (one->executable &&
            (!same || same->inode != one->inode || same->start - same->offset != one->start - one->offset))
            return true;
    }
    return false;
}

bool placement_scan(struct placement *placement)
{
    const struct wishes *wishes = placement->placer->wishes;
    const struct process *process = &placement->tracee->process;
    struct maps maps;

    if (maps_read(&maps, process))
        return false;
    bool changed = has_other_code(&placement->maps, &maps) || has_other_code(&maps, &placement->maps);
    maps_free(&placement->maps);
    placement->maps = maps;
    for (size_t i = 0; i < maps.list.count && wishes_need_probes(wishes); i++) {
        const struct mapping *mapping = &maps.list.at[i];
        uint64_t key = map_mix(mapping->device, mapping->inode);
        int fd = mapping->executable && !map_get(&placement->files, key) ? maps_open(process, mapping) : -1;

        if (fd < 0)
            continue;
        map_put(&placement->files, key, 1);
        attach_file(placement, fd, mapping->path);
        io_close(&fd);
    }
    return changed;
}

void placement_want_landing(struct placement *placement, uint64_t address)
{
    if (map_get(&placement->landings, address) || placement->landings.count == MAX_LANDINGS)
        return;
    map_put_pointer(&placement->landings, address, alloc_zeroed(1, sizeof(struct landing)));
    *VEC_PUSH(placement->wanted_landings) = address;
}

static void attach_landing(struct placement *placement, uint64_t address)
{
    const struct process *process = &placement->tracee->process;
    struct landing *landing = map_get_pointer(&placement->landings, address);
    const struct mapping *mapping = maps_find(&placement->maps, address);
    int fd = mapping && mapping->executable ? maps_open(process, mapping) : -1;
    size_t bytes = 0;

    if (fd < 0)
        return;
    uint64_t offset = address - mapping->start + mapping->offset;
    uint8_t *distance = offset ? ask(placement, fd, offset, &bytes) : NULL;
    if (distance && bytes == 1) {
        struct probe_point point = {offset + *distance, EXTRAS_COOKIE(EXTRAS_LANDING, *distance)};

        probes_attach(&landing->probes, &(struct probe_request){placement->placer->on_place, fd, process->pid,
                                                                false, &point, 1});
    }
    free(distance);
    io_close(&fd);
}

void placement_settle(struct placement *placement)
{
    for (size_t i = 0; i < placement->wanted_landings.count; i++)
        attach_landing(placement, placement->wanted_landings.at[i]);
    VEC_FREE(placement->wanted_landings);
    if (placement->helper.pid)
        helper_stop(&placement->helper);
}

void placement_count_landing(struct placement *placement, uint64_t address, bool useful)
{
    struct landing *landing = map_get_pointer(&placement->landings, address);

    if (!landing)
        return;
    landing->useful += useful;
    landing->stray += !useful;
    if (landing->probes.links.count && landing->stray > STRAY_ALLOWANCE + STRAYS_PER_CALL * landing->useful)
        probes_close_async(&landing->probes);
}

void placement_close(struct placement *placement)
{
    MAP_EACH (slot, &placement->landings) {
        struct landing *landing = (struct landing *)(uintptr_t)slot->value;

        probes_close_async(&landing->probes);
        free(landing);
    }
    probes_close_async(&placement->probes);
    VEC_FREE(placement->wanted_landings);
    map_free(&placement->landings);
    map_free(&placement->files);
    maps_free(&placement->maps);
}

void placer_free(struct placer *placer)
{
    MAP_EACH (slot, &placer->plans) {
        struct file_plan *file = (struct file_plan *)(uintptr_t)slot->value;

        plan_free(&file->plan);
        free(file);
    }
    map_free(&placer->plans);
    VEC_FREE(placer->functions);
}
