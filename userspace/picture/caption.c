#include "picture/caption.h"

#include <stdio.h>

#include "analysis/counters.h"
#include "base/units.h"

char *caption_of(const struct results *results)
{
    const struct job *job = results->job;
    size_t ranks = job->world_size > 0 ? (size_t)job->world_size : job->ranks.count,
           hosts = job->hosts.count - 1;
    size_t chosen = 0;
    char some[48] = "", where[300] = "";

    for (size_t rank = 0; rank < job->ranks.count; rank++)
        chosen += job->ranks.at[rank].traced && filter_has_rank(results->filter, (int32_t)rank);
    if (chosen && chosen < ranks)
        snprintf(some, sizeof some, "%s of ", units_count(chosen).text);
    if (hosts > 1)
        snprintf(where, sizeof where, " on %s hosts", units_count(hosts).text);
    else if (hosts && job->hosts.at[1].name)
        snprintf(where, sizeof where, " on %s", job->hosts.at[1].name);
    return alloc_printf("%s%s rank%s%s%s%s", some, units_count(ranks).text, ranks == 1 ? "" : "s", where,
                        job->library ? " · " : "", job->library ?: "");
}

char *caption_extent(const struct timeline *timeline)
{
    uint64_t calls = timeline->results->all.calls;

    return alloc_printf("%s call%s in %s", units_count(calls).text, calls == 1 ? "" : "s",
                        units_duration((double)(timeline->end - timeline->begin)).text);
}

static uint64_t sum_of(const struct results *results, enum job_count count)
{
    uint64_t sum = 0;

    VEC_EACH (rank, results->ranks)
        sum += results->job->ranks.at[rank->rank].counts[count];
    return sum;
}

char *caption_omissions(const struct results *results)
{
    const struct {
        bool holds;
        const char *text;
    } causes[] = {
        {results->lost_events > 0, "calls were lost"},
        {results->all.paused_ns > 0, "periods were not traced"},
        {results->job->flags & JOB_FILTERED || results->filter->by_function, "calls were left out"},
        {sum_of(results, COUNT_UNRESOLVED) > 0, "some peers or sizes are unknown"},
    };
    char text[160] = "";
    size_t used = 0;

    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (causes[i].holds)
            used += (size_t)snprintf(text + used, sizeof text - used, "%s%s",
                                     used ? ", " : "Incomplete: ", causes[i].text);
    return alloc_printf("%s%s", text, used ? "." : "");
}

const char *caption_background(const struct results *results)
{
    if (results->job->flags & JOB_ENTRY_ONLY)
        return "application or MPI (durations unknown)";
    if (results->job->flags & JOB_FILTERED || results->filter->by_function)
        return "application or calls left out";
    /* Failed polls are summed, and have no place in time. */
    if (sum_of(results, COUNT_FAILED_POLLS))
        return "application or failed polls";
    return "application";
}

static bool is_of_a_thread(const struct track *track)
{
    return track->type >= TRACK_ZONES && track->type <= TRACK_SAMPLES && track->thread;
}

char *caption_row(const struct timeline *timeline, const struct timeline_rank *rank,
                  const struct track *track)
{
    const struct job *job = timeline->job;
    const struct job_thread *thread = &job->threads.at[track->thread];
    const struct track *tracks = &timeline->tracks.at[rank->first_track];
    const char *name = thread->name ?: "";
    size_t lanes = 0;
    bool has_lane = false, shares_name = !*name;

    if (track->type == TRACK_COUNTER)
        return alloc_string(counter_name(job, track->level));
    if (track->type == TRACK_FRAMES)
        return alloc_string("iterations");
    if (track > tracks && track[-1].type == track->type && track[-1].thread == track->thread)
        return alloc_string("");
    for (const struct track *other = tracks; other < tracks + rank->track_count; other++) {
        lanes += other->type == TRACK_CALLS;
        has_lane |= other->type == TRACK_CALLS && other->thread == track->thread;
        shares_name |= is_of_a_thread(other) && other->thread != track->thread &&
                       strcmp(job->threads.at[other->thread].name ?: "", name) == 0;
    }
    const char *what = track->type == TRACK_CALLS ? "" : track_names[track->type], *space = *what ? " " : "";

    if (!is_of_a_thread(track) || (has_lane && lanes == 1))
        return alloc_string(what);
    /* A thread that the program did not name has the name of the one that made it. */
    if (shares_name)
        return alloc_printf("thread %d%s%s", thread->tid, space, what);
    return alloc_printf("%s%s%s", name, space, what);
}
