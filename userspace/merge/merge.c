#include "merge/merge.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/rank_set.h"
#include "base/units.h"
#include "merge/align.h"

/* A part gives this many events in a row, which keeps its decoder in the cache. */
#define TURN_EVENTS 512
/* With more parts than this, their own tables are freed: each holds all the ranks of the job. */
#define KEPT_JOBS 8
#define MISSING_RANKS "no recording holds"

struct turn {
    size_t part;
    int64_t ns; /* of its latest event */
};

struct merge {
    struct job *job;
    VEC(struct part) parts;
    VEC(struct reader *) givers; /* by rank: the reader that it is taken from */
    struct alignment alignment;
    VEC(char *) warnings;
    VEC(struct turn) turns; /* a heap of the parts that have events left, the earliest first */
    unsigned turn_events;
    struct mpitrace_event event;
};

/* Takes the sentence. */
static void warn(struct merge *merge, char *sentence)
{
    size_t known = merge->job->notes.count;

    job_add_note(merge->job, sentence);
    VEC_EACH (warning, merge->warnings)
        if (merge->job->notes.count == known && !strcmp(*warning, sentence)) {
            free(sentence);
            return;
        }
    *VEC_PUSH(merge->warnings) = sentence;
}

static void warn_of_damage(struct merge *merge, const struct part *part)
{
    if (reader_damage(part->reader))
        warn(merge, alloc_string(reader_damage(part->reader)));
}

/* Shortened, since every other rank of 64,000 may be missing. The caller frees it. */
static char *name_ranks(struct rank_set *set)
{
    size_t count = set->ranges.count;
    bool one = count == 1 && set->ranges.at[0].first == set->ranges.at[0].last;

    set->ranges.count = count < 32 ? count : 32;
    char *list = rank_set_format(set);
    char *text =
        alloc_printf("rank%s %s%s", one ? "" : "s", list, count > set->ranges.count ? " and more" : "");
    free(list);
    rank_set_free(set);
    return text;
}

static struct reader **giver_of(struct merge *merge, size_t rank)
{
    while (merge->givers.count <= rank)
        (void)VEC_PUSH(merge->givers);
    return &merge->givers.at[rank];
}

/* As when a merged recording lies beside its parts: leaving one out loses nothing, and needs no warning. */
static bool is_same_trace(const struct job_rank *a, const struct job_rank *b)
{
    return a->counts[COUNT_CALLS] && a->pid == b->pid && !memcmp(a->counts, b->counts, sizeof a->counts);
}

/* Two tracers' ids and requests cannot be mixed, so each rank comes from one recording. False if none does.
 */
static bool claim_ranks(struct merge *merge, struct part *part, const struct job *own)
{
    struct rank_set taken = {0};
    bool overlaps = false;

    for (size_t rank = 0; rank < own->ranks.count; rank++) {
        struct reader **giver = own->ranks.at[rank].traced ? giver_of(merge, rank) : NULL;
        if (giver && !*giver) {
            *giver = part->reader;
            *VEC_PUSH(part->import.ranks) = (int32_t)rank;
        } else if (giver && *giver != part->reader) {
            overlaps = true;
            if (!is_same_trace(&own->ranks.at[rank], job_rank(merge->job, (int32_t)rank)))
                rank_set_add(&taken, (int32_t)rank);
        }
    }
    if (taken.ranges.count) {
        char *ranks = name_ranks(&taken);
        warn(merge,
             alloc_printf("ignored %s of %s, as a larger recording holds the same; give it alone to read it",
                          ranks, part->path));
        free(ranks);
    }
    return !overlaps || part->import.ranks.count > 0;
}

static void read_wall_clock(struct part *part, const struct job *own)
{
    struct job_clock_pair pair = {own->origin_ns, own->origin_unix_ns};

    /* The origin's wall time may be an estimate; a pair was read from the two clocks. */
    if (own->hosts.count == 2 && own->hosts.at[1].clock.count)
        pair = own->hosts.at[1].clock.at[0];
    part->has_wall_clock = pair.unix_ns != 0;
    part->wall_offset_ns = part->has_wall_clock ? clock_limit((__int128)pair.unix_ns - pair.event_ns) : 0;
}

static void take_tables(struct merge *merge, struct part *part)
{
    const struct job *own = reader_job(part->reader);

    import_tables(&part->import, merge->job, own);
    /* What an earlier merge missed, this one may have. */
    VEC_EACH (note, own->notes)
        if (strncmp(note->text, MISSING_RANKS, strlen(MISSING_RANKS)) != 0)
            job_add_note(merge->job, note->text);
    part->complete = own->flags & JOB_COMPLETE;
    part->only_host = own->hosts.count == 2 ? part->import.hosts.at[1] : 0;
    part->lowest_rank = part->import.ranks.count ? part->import.ranks.at[0] : INT32_MAX;
    if (!part->has_wall_clock)
        read_wall_clock(part, own);
    if (merge->parts.count > KEPT_JOBS)
        reader_drop_job(part->reader);
}

static char *check_same_job(const struct merge *merge, const struct job *own, const char *path)
{
    const struct job *job = merge->job;

    if (!job->key || !own->key || !strcmp(job->key, own->key))
        return NULL;
    return alloc_printf(
        "%s (%s, %d ranks) and %s (%s, %d ranks) are from different jobs; give the recordings of one job",
        merge->parts.at[0].path, job->name ? job->name : "unnamed", job->world_size, path,
        own->name ? own->name : "unnamed", own->world_size);
}

/* Returns a sentence if the merge cannot go on. */
static char *add_part(struct merge *merge, const char *path)
{
    char *error = NULL;
    struct reader *reader = reader_open(path, &error);

    if (!reader) {
        if (errno != ENODATA && errno != EBADMSG)
            return error;
        warn(merge, error); /* a host that died at once must not cost the others' results */
        return NULL;
    }
    VEC_EACH (other, merge->parts) {
        if (reader_identity(other->reader) == reader_identity(reader)) {
            warn(merge, alloc_printf("ignored %s, which is the same recording as %s", path, other->path));
            reader_close(reader);
            return NULL;
        }
    }
    struct part part = {.path = alloc_string(path), .reader = reader};
    error = check_same_job(merge, reader_job(reader), path);
    if (error || !claim_ranks(merge, &part, reader_job(reader))) {
        free(part.path);
        reader_close(reader);
        return error;
    }
    struct part *added = VEC_PUSH(merge->parts);
    *added = part;
    take_tables(merge, added);
    warn_of_damage(merge, added);
    return NULL;
}

struct sized_path {
    const char *path;
    off_t bytes;
};

static int largest_first(const void *a, const void *b)
{
    const struct sized_path *x = a, *y = b;

    return x->bytes != y->bytes ? (x->bytes < y->bytes) - (x->bytes > y->bytes) : strcmp(x->path, y->path);
}

/* The largest go first, so that of two copies the one that holds more is kept. */
static char *add_parts(struct merge *merge, const char *const *paths, size_t count)
{
    struct sized_path *sorted = alloc_zeroed(count, sizeof *sorted);
    char *error = NULL;

    for (size_t i = 0; i < count; i++) {
        struct stat status;
        sorted[i] = (struct sized_path){paths[i], stat(paths[i], &status) ? 0 : status.st_size};
    }
    qsort(sorted, count, sizeof *sorted, largest_first);
    for (size_t i = 0; i < count && !error; i++)
        error = add_part(merge, sorted[i].path);
    free(sorted);
    if (!error && !merge->parts.count)
        error = alloc_string(merge->warnings.count ? merge->warnings.at[0] : "no recording was given");
    return error;
}

static int by_lowest_rank(const void *a, const void *b)
{
    const struct part *x = a, *y = b;

    return x->lowest_rank != y->lowest_rank
               ? (x->lowest_rank > y->lowest_rank) - (x->lowest_rank < y->lowest_rank)
               : strcmp(x->path, y->path);
}

/* With the job's indexes, on the part's own clock. */
static bool next_of_part(void *context, size_t index, struct mpitrace_event *event)
{
    struct merge *merge = context;
    struct part *part = &merge->parts.at[index];

    for (const struct mpitrace_event *own; (own = reader_next(part->reader));) {
        struct reader **giver = giver_of(merge, (size_t)own->rank);
        if (!*giver) /* the rank's entry was lost */
            *giver = part->reader;
        if (*giver == part->reader) {
            *event = *own;
            import_event(&part->import, merge->job, event);
            return true;
        }
    }
    warn_of_damage(merge, part);
    return false;
}

static const struct clock_map *clock_of(const struct merge *merge, const struct part *part)
{
    return &merge->alignment.clocks.at[part->clock];
}

/* A merged recording's hosts have errors already, against its own first host. */
static void set_clock_errors(struct merge *merge, const struct part *part)
{
    int64_t error_ns = clock_of(merge, part)->error_ns;

    VEC_EACH (position, part->import.hosts) {
        int64_t *host_ns = &merge->job->hosts.at[*position].clock_error_ns;
        if (*position && (part->only_host || *host_ns >= 0))
            *host_ns = part->only_host || error_ns < 0 ? error_ns : *host_ns + error_ns;
    }
}

static void settle_head(struct merge *merge)
{
    struct job *job = merge->job;
    const struct part *first = merge->parts.at;

    job->origin_ns = first->import.origin_ns;
    job->flags |= JOB_COMPLETE;
    VEC_EACH (part, merge->parts) {
        int64_t origin_ns = clock_map_apply(clock_of(merge, part), part->import.origin_ns);
        if (part->import.ranks.count && origin_ns < job->origin_ns)
            job->origin_ns = origin_ns;
        if (!part->complete)
            job->flags &= ~(unsigned)JOB_COMPLETE;
    }
    job->origin_unix_ns =
        first->has_wall_clock ? clock_limit((__int128)job->origin_ns + first->wall_offset_ns) : 0;
    job_touch(job, &job->head_revision);
}

static void warn_of_missing_ranks(struct merge *merge)
{
    struct rank_set missing = {0};

    for (int32_t rank = 0; rank < merge->job->world_size; rank++)
        if (!merge->job->ranks.at[rank].traced)
            rank_set_add(&missing, rank);
    if (!missing.ranges.count)
        return;
    char *ranks = name_ranks(&missing);
    warn(merge,
         alloc_printf(MISSING_RANKS " %s of the job's %d; if other hosts have recordings, give those too",
                      ranks, merge->job->world_size));
    free(ranks);
}

static void warn_of_clocks(struct merge *merge)
{
    const struct part *example = NULL;
    size_t unbounded = 0;

    VEC_EACH (part, merge->parts)
        example = !example && clock_of(merge, part)->error_ns < 0 ? part : example;
    VEC_EACH (clock, merge->alignment.clocks)
        unbounded += clock->error_ns < 0;
    if (merge->alignment.broken_ns)
        warn(merge, alloc_printf("no correction of the hosts' clocks fits all messages: some still arrive up "
                                 "to %s before they were sent",
                                 units_duration((double)merge->alignment.broken_ns).text));
    else if (example && merge_event_count(merge))
        warn(merge, alloc_printf("messages do not bound the clock error of %zu host%s, such as that of %s; "
                                 "times across hosts are only as good as the wall clocks",
                                 unbounded, unbounded == 1 ? "" : "s", example->path));
}

struct merge *merge_open(const char *const *paths, size_t count, char **error)
{
    struct merge *merge = alloc_zeroed(1, sizeof *merge);

    merge->job = job_new();
    char *refusal = add_parts(merge, paths, count);
    if (refusal) {
        *error = refusal;
        merge_close(merge);
        return NULL;
    }
    qsort(merge->parts.at, merge->parts.count, sizeof *merge->parts.at, by_lowest_rank);
    align_parts(&merge->alignment, merge->job, merge->parts.at, merge->parts.count, next_of_part, merge);
    VEC_EACH (part, merge->parts) {
        import_correct_times(&part->import, merge->job, clock_of(merge, part));
        set_clock_errors(merge, part);
    }
    settle_head(merge);
    warn_of_missing_ranks(merge);
    warn_of_clocks(merge);
    merge_rewind(merge);
    return merge;
}

void merge_close(struct merge *merge)
{
    if (!merge)
        return;
    VEC_EACH (part, merge->parts) {
        reader_close(part->reader);
        import_free(&part->import);
        free(part->path);
    }
    VEC_EACH (warning, merge->warnings)
        free(*warning);
    VEC_FREE(merge->warnings);
    VEC_FREE(merge->parts);
    VEC_FREE(merge->givers);
    VEC_FREE(merge->turns);
    alignment_free(&merge->alignment);
    job_free(merge->job);
    free(merge);
}

struct job *merge_job(const struct merge *merge)
{
    return merge->job;
}

const char *merge_warning(const struct merge *merge, size_t index)
{
    return index < merge->warnings.count ? merge->warnings.at[index] : NULL;
}

uint64_t merge_event_count(const struct merge *merge)
{
    uint64_t count = 0;

    VEC_EACH (part, merge->parts)
        count += reader_event_count(part->reader);
    return count;
}

/* Lets the first turn sink to its place in the heap. */
static void pass_turn(struct merge *merge)
{
    struct turn *turns = merge->turns.at;

    merge->turn_events = 0;
    for (size_t at = 0, child; (child = 2 * at + 1) < merge->turns.count; at = child) {
        child += child + 1 < merge->turns.count && turns[child + 1].ns < turns[child].ns;
        if (turns[at].ns <= turns[child].ns)
            break;
        struct turn later = turns[at];
        turns[at] = turns[child];
        turns[child] = later;
    }
}

const struct mpitrace_event *merge_next(struct merge *merge)
{
    struct mpitrace_event *event = &merge->event;

    while (merge->turns.count && !next_of_part(merge, merge->turns.at[0].part, event)) {
        merge->turns.at[0] = merge->turns.at[--merge->turns.count];
        pass_turn(merge);
    }
    if (!merge->turns.count)
        return NULL;
    const struct part *part = &merge->parts.at[merge->turns.at[0].part];
    if (part->clock) {
        const struct clock_map *clock = clock_of(merge, part);
        event->enter_ns = clock_map_apply(clock, event->enter_ns);
        event->exit_ns = clock_map_apply(clock, event->exit_ns);
        event->done_ns = event->kind == MPITRACE_DONE ? clock_map_apply(clock, event->done_ns) : 0;
    }
    if (++merge->turn_events == TURN_EVENTS) {
        merge->turns.at[0].ns = event->kind == MPITRACE_DONE ? event->done_ns : event->exit_ns;
        pass_turn(merge);
    }
    return event;
}

static void restart_turns(struct merge *merge)
{
    merge->turns.count = merge->turn_events = 0;
    for (size_t i = 0; i < merge->parts.count; i++)
        *VEC_PUSH(merge->turns) = (struct turn){i, INT64_MIN};
}

void merge_rewind(struct merge *merge)
{
    VEC_EACH (part, merge->parts)
        reader_rewind(part->reader);
    restart_turns(merge);
}

bool merge_refresh(struct merge *merge)
{
    bool grown = false;

    VEC_EACH (part, merge->parts) {
        if (!reader_refresh(part->reader))
            continue;
        grown = true;
        claim_ranks(merge, part, reader_job(part->reader));
        take_tables(merge, part);
        import_correct_times(&part->import, merge->job, clock_of(merge, part));
        if (part->only_host)
            set_clock_errors(merge, part);
    }
    if (grown) {
        settle_head(merge);
        restart_turns(merge);
    }
    return grown;
}
