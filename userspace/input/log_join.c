/*
 * Logs do not say which handle is MPI_COMM_WORLD, and in the original's each rank has its own time zero.
 * Both follow from what cannot be: a message is not received before it is sent, and nobody leaves a barrier
 * before all have come.
 */
#include "input/log_survey.h"

#define ROUNDING_NS 2500 /* of two times and a duration */
#define MPICH_WORLD 0x44000000
#define MPICH_SELF 0x44000001
#define ABI_WORLD 0x101
#define PAGE_MASK 0xfff

/* What may be added to another log's times, to put them on this one's clock. */
struct bounds {
    int64_t least, most;
};

static const struct log_handle *find_handle(const struct log_survey *survey, uint64_t handle, uint64_t mask)
{
    for (size_t i = 0; i < survey->handles.count; i++)
        if (!survey->handles.at[i].not_world && !((survey->handles.at[i].handle ^ handle) & mask))
            return &survey->handles.at[i];
    return NULL;
}

/* Open MPI's is the address of a variable, which lies at the same place within its page in every rank. */
static bool try_world(struct log_survey *const *by_rank, size_t ranks, uint64_t handle, uint64_t mask)
{
    size_t have = 0, lack = 0;

    for (size_t rank = 0; rank < ranks; rank++) {
        if (!by_rank[rank] || !by_rank[rank]->handles.count)
            continue;
        by_rank[rank]->world = find_handle(by_rank[rank], handle, mask);
        *(by_rank[rank]->world ? &have : &lack) += 1;
    }
    return have && (!lack || mask != PAGE_MASK);
}

static void find_world(struct log_survey *const *by_rank, size_t ranks)
{
    const struct log_survey *first = NULL;

    if (try_world(by_rank, ranks, MPICH_WORLD, UINT64_MAX) ||
        try_world(by_rank, ranks, ABI_WORLD, UINT64_MAX))
        return;
    for (size_t rank = 0; rank < ranks && !first; rank++)
        first = by_rank[rank] && by_rank[rank]->handles.count ? by_rank[rank] : NULL;
    for (size_t i = 0, tried = 0; first && i < first->handles.count && tried < 8; i++) {
        uint64_t handle = first->handles.at[i].handle;
        bool mpich = handle <= UINT32_MAX && handle >= MPICH_SELF;
        if (first->handles.at[i].not_world || mpich)
            continue;
        if (try_world(by_rank, ranks, handle, PAGE_MASK))
            return;
        tried++;
    }
    try_world(by_rank, ranks, 0, UINT64_MAX);
}

static bool overlap(struct log_beat a, struct log_beat b)
{
    return a.enter_ns <= b.exit_ns + ROUNDING_NS && b.enter_ns <= a.exit_ns + ROUNDING_NS;
}

/* Whether the beats agree as they are, once those are skipped that came before the other log began. */
static bool agree_after_skipping(const struct log_beats *a, const struct log_beats *b)
{
    size_t skip = 0, i = 0;

    while (skip < a->first.count && !overlap(a->first.at[skip], b->first.at[0]))
        skip++;
    while (skip + i < a->first.count && i < b->first.count && overlap(a->first.at[skip + i], b->first.at[i]))
        i++;
    return skip && i >= 3 && (skip + i == a->first.count || i == b->first.count);
}

static void narrow(struct bounds *bounds, int64_t least, int64_t most)
{
    bounds->least = least > bounds->least ? least : bounds->least;
    bounds->most = most < bounds->most ? most : bounds->most;
}

/* False when the two logs share no such collectives. */
static bool bound_by_syncs(struct bounds *bounds, struct log_survey *own, struct log_survey *other)
{
    if (!own->world || !other->world)
        return false;
    const struct log_beats *a = &own->world->syncs, *b = &other->world->syncs;
    bool usable = a->first.count && b->first.count;
    for (size_t i = 0; i < a->first.count && i < b->first.count; i++)
        narrow(bounds, a->first.at[i].enter_ns - b->first.at[i].exit_ns,
               a->first.at[i].exit_ns - b->first.at[i].enter_ns);
    bool fits = bounds->least <= ROUNDING_NS && bounds->most >= -ROUNDING_NS;
    bool one_clock = usable && !fits && (agree_after_skipping(a, b) || agree_after_skipping(b, a));
    if (one_clock)
        *bounds = (struct bounds){0, 0};
    if (one_clock || (!fits && a->count != b->count && (own->late || other->late)))
        own->late = other->late = true;
    return usable;
}

static const struct log_peer *peer_in(const struct log_survey *survey, int32_t rank)
{
    static const struct log_peer none;
    uint64_t place = map_get(&survey->peer_places, (uint64_t)rank);

    return place ? &survey->peers.at[place - 1] : &none;
}

/* Whatever the tags, the first n receives are not all over before the n-th send has begun. */
static int64_t most_lead(const struct log_beats *sent, const struct log_beats *received)
{
    int64_t lead = INT64_MAX, all_over = INT64_MIN;

    for (size_t i = 0; sent->count == received->count && i < sent->first.count && i < received->first.count;
         i++) {
        all_over = received->first.at[i].exit_ns > all_over ? received->first.at[i].exit_ns : all_over;
        lead = all_over - sent->first.at[i].enter_ns < lead ? all_over - sent->first.at[i].enter_ns : lead;
    }
    return lead;
}

static int64_t choose_offset(struct bounds bounds)
{
    if ((bounds.least <= ROUNDING_NS && bounds.most >= -ROUNDING_NS) ||
        (bounds.most < INT64_MAX && bounds.least > bounds.most + 1000 * ROUNDING_NS))
        return 0;
    return bounds.least == -INT64_MAX ? bounds.most
           : bounds.most == INT64_MAX ? bounds.least
                                      : bounds.least / 2 + bounds.most / 2;
}

/* Logs whose counts disagree do not cover the same stretch, so their order alone proves nothing. */
static void compare_counts(struct log_survey *const *by_rank, size_t ranks, struct log_survey *own)
{
    for (size_t i = 0; i < own->peers.count; i++) {
        const struct log_peer *peer = &own->peers.at[i];
        struct log_survey *other = (size_t)peer->rank < ranks ? by_rank[peer->rank] : NULL;
        if (!other)
            continue;
        const struct log_peer *back = peer_in(other, own->rank);
        if (peer->received.count > back->sent.count ||
            peer->sent.count > back->received.count + other->unknown_sources)
            own->late = other->late = true;
    }
}

/* Gives the peers of the ranks in the queue their offsets, and adds them to it. */
static size_t spread_by_messages(struct log_survey *const *by_rank, size_t ranks, size_t *queue, size_t from,
                                 size_t count, bool *placed)
{
    for (size_t at = from; at < count; at++) {
        const struct log_survey *own = by_rank[queue[at]];
        for (size_t i = 0; i < own->peers.count; i++) {
            const struct log_peer *peer = &own->peers.at[i];
            if ((size_t)peer->rank >= ranks || !by_rank[peer->rank] || placed[peer->rank])
                continue;
            const struct log_peer *back = peer_in(by_rank[peer->rank], own->rank);
            struct bounds bounds = {-most_lead(&peer->sent, &back->received),
                                    most_lead(&back->sent, &peer->received)};
            by_rank[peer->rank]->offset_ns = own->offset_ns + choose_offset(bounds);
            placed[peer->rank] = true;
            queue[count++] = (size_t)peer->rank;
        }
    }
    return count;
}

int64_t log_surveys_join(struct log_survey *const *by_rank, size_t ranks)
{
    size_t *queue = alloc_zeroed(ranks, sizeof *queue), count = 0;
    bool *placed = alloc_zeroed(ranks, sizeof *placed);
    int64_t least = 0, most = 0;

    find_world(by_rank, ranks);
    for (size_t rank = 0; rank < ranks; rank++) {
        struct bounds bounds = {-INT64_MAX, INT64_MAX};
        if (!by_rank[rank] || !by_rank[rank]->rows)
            continue;
        if (!count || bound_by_syncs(&bounds, by_rank[queue[0]], by_rank[rank])) {
            by_rank[rank]->offset_ns = choose_offset(bounds);
            placed[rank] = true;
            queue[count++] = rank;
        }
    }
    count = spread_by_messages(by_rank, ranks, queue, 0, count, placed);
    for (size_t rank = 0; rank < ranks; rank++) {
        if (!by_rank[rank])
            continue;
        if (!placed[rank]) {
            placed[rank] = true;
            queue[count] = rank;
            count = spread_by_messages(by_rank, ranks, queue, count, count + 1, placed);
        }
        compare_counts(by_rank, ranks, by_rank[rank]);
        least = by_rank[rank]->offset_ns < least ? by_rank[rank]->offset_ns : least;
        most = by_rank[rank]->offset_ns > most ? by_rank[rank]->offset_ns : most;
    }
    free(queue);
    free(placed);
    return most - least;
}
