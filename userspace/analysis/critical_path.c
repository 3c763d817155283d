#include "analysis/critical_path.h"

#define LEAST_STEPS (1 << 15)
#define LEG FN_LIMIT /* a step with this function holds a leg's begin and end */

/* Paths share their older steps. */
struct step {
    struct step *older;
    uint32_t users, visit;
    int32_t rank;
    uint32_t site;
    uint16_t function;
    int64_t before_ns, inside_ns;
};

struct walker {
    struct step *newest;
    int64_t at_ns, leg_ns;
    int64_t end_ns; /* of its last call */
    bool finalized;
};

struct critical_path {
    struct results *results;
    struct lanes *lanes;
    bool with_legs;
    struct pool steps;
    size_t compact_at;
    uint32_t visit;
    VEC(struct walker) walkers;
};

struct critical_path *critical_path_new(struct results *results, struct lanes *lanes, bool with_legs)
{
    struct critical_path *path = alloc_zeroed(1, sizeof *path);

    *path = (struct critical_path){results, lanes, with_legs, .compact_at = LEAST_STEPS};
    return path;
}

void critical_path_begin(struct critical_path *path, int32_t rank, int64_t ns)
{
    struct walker *walker = TABLE_AT(path->walkers, rank);

    walker->at_ns = walker->leg_ns = walker->end_ns = ns;
}

/* The walker's use of its newest step passes to the new one. */
static void push(struct critical_path *path, struct walker *walker, struct step step)
{
    step.older = walker->newest;
    step.users = 1;
    walker->newest = pool_take(&path->steps, sizeof step);
    *walker->newest = step;
}

static void let_go(struct critical_path *path, struct step *step)
{
    while (step && !--step->users) {
        struct step *older = step->older;
        pool_give(&path->steps, step, sizeof *step);
        step = older;
    }
}

static void walk_call(struct critical_path *path, int32_t rank, const struct call *call, int64_t until_ns)
{
    struct walker *walker = &path->walkers.at[rank];
    const struct filter *filter = path->results->filter;

    if (until_ns <= walker->at_ns)
        return;
    int64_t enter_ns = MAX(MIN(call->enter_ns, until_ns), walker->at_ns);
    struct step step = {.rank = rank,
                        .site = call->site,
                        .function = call->function,
                        .before_ns = filter_clip(filter, walker->at_ns, enter_ns),
                        .inside_ns = filter_clip(filter, enter_ns, until_ns)};
    if (step.before_ns || step.inside_ns)
        push(path, walker, step);
    walker->at_ns = until_ns;
}

static void walk_whole_calls(struct critical_path *path, int32_t rank, int64_t until_ns)
{
    struct lane *lane = &path->lanes->of.at[rank];

    while (lane->first != lane->unjudged && lane->first->exit_ns <= until_ns) {
        struct walker *walker = &path->walkers.at[rank];
        walker->end_ns = MAX(walker->end_ns, lane->first->exit_ns);
        walker->finalized |= lane->first->function == FN_Finalize;
        walk_call(path, rank, lane->first, lane->first->exit_ns);
        lane_drop_first(path->lanes, lane);
    }
}

static void walk(struct critical_path *path, int32_t rank, int64_t until_ns)
{
    const struct call *call = path->lanes->of.at[rank].first;

    /* The call that began just then is the one that was waited for, however short. */
    for (; call && path->walkers.at[rank].at_ns < until_ns; call = call->next)
        walk_call(path, rank, call, MIN(call->exit_ns, until_ns));
}

void critical_path_hand_over(struct critical_path *path, int32_t from, int32_t to, int64_t ns)
{
    struct walker *giver = &path->walkers.at[from], *taker = &path->walkers.at[to];

    if (taker->at_ns > ns)
        return;
    if (giver->at_ns < ns) {
        walk_whole_calls(path, from, ns);
        walk(path, from, ns);
    }
    if (giver->newest)
        giver->newest->users++;
    let_go(path, taker->newest);
    taker->newest = giver->newest;
    taker->at_ns = taker->leg_ns = giver->at_ns;
    if (path->with_legs && giver->at_ns > giver->leg_ns)
        push(path, taker,
             (struct step){
                 .rank = from, .function = LEG, .before_ns = giver->leg_ns, .inside_ns = giver->at_ns});
}

/* Where no path branches off, only the sums matter: steps of one rank and site become one. */
static void compact(struct critical_path *path)
{
    struct map firsts = {0};
    uint64_t run = 0;

    path->visit++;
    VEC_EACH (walker, path->walkers) {
        run++;
        for (struct step **link = &walker->newest, *step; (step = *link) && step->visit != path->visit;) {
            run += step->users > 1;
            uint64_t key = map_mix(table_call_key(step->rank, step->site, step->function), run);
            struct step *first = step->function == LEG ? NULL : map_get_pointer(&firsts, key);
            if (first) {
                first->before_ns += step->before_ns;
                first->inside_ns += step->inside_ns;
                *link = step->older;
                pool_give(&path->steps, step, sizeof *step);
                continue;
            }
            map_put_pointer(&firsts, key, step);
            step->visit = path->visit;
            link = &step->older;
        }
    }
    map_free(&firsts);
    path->compact_at = 3 * path->steps.live + LEAST_STEPS;
}

void critical_path_advance(struct critical_path *path, int64_t ns)
{
    for (size_t rank = 0; rank < path->walkers.count; rank++)
        walk_whole_calls(path, (int32_t)rank, ns);
    if (path->steps.live > path->compact_at + 64 * path->walkers.count)
        compact(path);
}

static int32_t walk_last_rank(struct critical_path *path)
{
    int64_t last_ns = LONG_AGO;
    int32_t last = -1;

    for (size_t rank = 0; rank < path->walkers.count; rank++) {
        const struct walker *walker = &path->walkers.at[rank];
        if (path->lanes->of.at[rank].traced && walker->end_ns > last_ns) {
            last = (int32_t)rank;
            last_ns = walker->end_ns;
        }
    }
    if (last >= 0 && !path->walkers.at[last].finalized) {
        struct call end = {.enter_ns = path->results->job->ranks.at[last].end_ns};
        walk_call(path, last, &end, end.enter_ns);
    }
    return last;
}

static void add_leg(struct results *results, struct moment leg)
{
    const struct filter *filter = results->filter;
    int64_t length = filter_clip(filter, leg.begin_ns, leg.end_ns);

    leg.begin_ns = filter->by_time ? MAX(leg.begin_ns, filter->begin_ns) : leg.begin_ns;
    leg.end_ns = leg.begin_ns + length;
    if (length && filter_has_rank(filter, leg.rank))
        *VEC_PUSH(results->path_legs) = leg;
}

static int path_order(const void *left, const void *right)
{
    const struct path_result *a = left, *b = right;
    int order = ORDER(b->before_ns + b->inside_ns, a->before_ns + a->inside_ns);

    return order ? order
                 : ORDER(table_call_key(a->rank, a->site, a->function),
                         table_call_key(b->rank, b->site, b->function));
}

static int leg_order(const void *left, const void *right)
{
    return ORDER(((const struct moment *)left)->begin_ns, ((const struct moment *)right)->begin_ns);
}

void critical_path_finish(struct critical_path *path)
{
    struct results *results = path->results;
    int32_t last = walk_last_rank(path);
    const struct walker *walker = last < 0 ? NULL : &path->walkers.at[last];
    struct map places = {0};

    if (walker && path->with_legs)
        add_leg(results, (struct moment){last, walker->leg_ns, walker->at_ns});
    for (const struct step *step = walker ? walker->newest : NULL; step; step = step->older) {
        if (step->function == LEG) {
            add_leg(results, (struct moment){step->rank, step->before_ns, step->inside_ns});
        } else if (filter_has_rank(results->filter, step->rank) &&
                   filter_has_function(results->filter, step->function)) {
            struct path_result *entry =
                TABLE_ENTRY(results->path, places, table_call_key(step->rank, step->site, step->function));
            *entry =
                (struct path_result){step->rank, step->site, step->function,
                                     entry->before_ns + step->before_ns, entry->inside_ns + step->inside_ns};
        }
    }
    TABLE_SORT(results->path, path_order);
    TABLE_SORT(results->path_legs, leg_order);
    map_free(&places);
    pool_free(&path->steps);
    free(path->walkers.at);
    free(path);
}
