/* Decides which functions of a rank get probes. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "mpi/functions.h"
#include "trace/state.h"

#define MOST_NAMED 6
#define HASH_TIMEOUT_NS NS_PER_S /* no ring is read meanwhile */

static enum probe_set set_of(const struct function *function)
{
    if (function->class == CLASS_INIT || function->class == CLASS_FINALIZE || function->class == CLASS_ABORT)
        return PROBES_LIFE;
    /* What MPI_Improbe finds is all that is ever known of the message. */
    return function->flags & FN_POLL && !function_takes(function, 'm') ? PROBES_POLLS : PROBES_CALLS;
}

static bool any_traced(const struct rank *rank, char role)
{
    const struct survey *survey = &rank->library.library->survey;

    for (const struct survey_point *at = survey->points; at < survey->points + survey->count; at++)
        if (function_takes(function_get(at->function), role) &&
            !rank->channel.slot->hidden[at->function % MAX_FUNCTIONS])
            return true;
    return false;
}

/* An ignored function keeps its probe only if other rows depend on what it does. */
static bool is_needed(const struct rank *rank, unsigned id)
{
    const struct function *function = function_get(id);
    const uint8_t *hidden = rank->channel.slot->hidden;

    if (!hidden[id % MAX_FUNCTIONS] || function->class == CLASS_COMM_FREE || function->class == CLASS_FILE)
        return true;
    if (function->class == CLASS_COMPLETE || function->class == CLASS_REQUEST_FREE || id == FN_Cancel)
        return any_traced(rank, 'q');
    if (function->flags & FN_PERSISTENT)
        return !hidden[FN_Start] || !hidden[FN_Startall];
    return (function_takes(function, 'm') && any_traced(rank, 'M')) || function_takes(function, 'X') ||
           function_takes(function, 'F');
}

/* Only into the very file that was studied: another build has other code at those places. */
static int attach_frees(struct rank *rank)
{
    const struct learned *learned = &rank->library.library->learned;
    int err = -ENOENT;

    sites_refresh(&rank->sites);
    VEC_EACH (mapping, rank->sites.maps.list) {
        uint64_t hash[2];
        int file = err && learned->free_count && !strcmp(mapping_name(mapping), learned->free_module)
                       ? maps_open(&rank->tracee.process, mapping)
                       : -1;
        if (file >= 0 && library_hash(file, hash, HASH_TIMEOUT_NS, NULL) &&
            !memcmp(hash, learned->free_module_hash, sizeof hash))
            err =
                channel_attach(&rank->channel, PROBES_FREES, file, learned->free_points, learned->free_count);
        io_close(&file);
    }
    return err;
}

static int attach_set(struct rank *rank, enum probe_set set, bool entry_only)
{
    const struct survey *survey = &rank->library.library->survey;
    const struct survey_point *all = entry_only ? survey->apart : survey->points;
    struct survey_point points[SURVEY_MAX_POINTS];
    size_t count = 0;

    if (set == PROBES_FREES)
        return attach_frees(rank);
    if (set == PROBES_POLLS && entry_only)
        return 0;
    for (const struct survey_point *at = all; at < all + survey->count; at++)
        if (at->function && set_of(function_get(at->function)) == set && is_needed(rank, at->function))
            points[count++] = *at;
    return channel_attach(&rank->channel, set, rank->library.file, points, count);
}

int probing_attach(struct rank *rank, enum probe_set set)
{
    return attach_set(rank, set, rank->channel.slot->mode & MODE_ENTRY_ONLY);
}

/* The mode tells which of the two kinds of probe counts, so no call is missed while one replaces the other.
 */
int probing_drop_returns(struct rank *rank)
{
    struct probes old[PROBE_SETS];
    struct slot *slot = rank->channel.slot;

    memcpy(old, rank->channel.probes, sizeof old);
    memset(rank->channel.probes, 0, sizeof old);
    int err = attach_set(rank, PROBES_LIFE, true);
    if (!err && !rank->tracer->budget.paused_ns)
        err = attach_set(rank, PROBES_CALLS, true);
    slot->mode = (slot->mode | MODE_ENTRY_ONLY) & ~MODE_WATCH;
    for (size_t set = 0; set < PROBE_SETS; set++)
        probes_close_async(&old[set]);
    return err;
}

void probing_tell_entry_only(struct rank *rank)
{
    const struct survey *survey = &rank->library.library->survey;
    struct job *job = rank->home->job;
    char names[256] = "";
    size_t missing = 0;

    for (size_t i = 0; i < survey->count && !(job->flags & JOB_ENTRY_ONLY); i++) {
        const struct function *function = function_get(survey->points[i].function);
        if (!survey->apart[i].function && set_of(function) != PROBES_POLLS && missing++ < MOST_NAMED)
            snprintf(names + strlen(names), sizeof names - strlen(names), " %s%s", function->name,
                     survey->points[i].large ? "_c" : "");
    }
    job->flags |= JOB_ENTRY_ONLY;
    job_touch(job, &job->head_revision);
    if (!missing)
        return;
    char *note =
        alloc_printf("%zu functions have no safe place for an entry probe alone, and their calls are "
                     "missing:%s%s.",
                     missing, names, missing > MOST_NAMED ? " and others" : "");
    log_warn("%s", note);
    job_add_note(job, note);
    free(note);
}
