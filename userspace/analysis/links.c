#include "analysis/links.h"

#include "analysis/clock_error.h"
#include "analysis/tables.h"
#include "sink/tally.h"

#define SMALL_BIN 10 /* below 1 KiB, time is latency */
#define LARGE_BIN 17 /* from 64 KiB on, it is bandwidth */
#define LEAST_TRANSFERS 8
#define LEAST_PAIRS 4
#define SLOW_FACTOR 4
#define SLOW_EXCESS_NS 20000

struct links {
    struct results *results;
    struct tally *tally;
    struct map places, waits;
};

struct links *links_new(struct results *results)
{
    struct links *links = alloc_zeroed(1, sizeof *links);

    links->results = results;
    links->tally = tally_new(results->job);
    return links;
}

/* Ranks are selected at the end, since what a selected rank received is counted at its sender. */
void links_event(struct links *links, const struct mpitrace_event *event)
{
    const struct filter *filter = links->results->filter;

    if (event->role && filter_has_function(filter, event->function) &&
        filter_overlaps(filter, event->enter_ns, event->exit_ns))
        tally_event(links->tally, event);
}

void links_transfer(struct links *links, int32_t src, int32_t dst, int64_t bytes, int64_t ns)
{
    unsigned bin = job_size_bin((uint64_t)bytes);
    struct link_result *link =
        TABLE_ENTRY(links->results->links, links->places, table_call_key(src, (uint32_t)dst, (uint16_t)bin));

    if (!link->count++ || ns < link->best_ns) {
        link->best_ns = ns;
        link->best_bytes = (uint64_t)bytes;
    }
    link->src = src;
    link->dst = dst;
    link->bin = bin;
    link->bytes += (uint64_t)bytes;
    link->time_ns += ns;
}

void links_add_wait(struct links *links, int32_t src, int32_t dst, int64_t ns)
{
    uint64_t key = table_key((uint32_t)src, (uint32_t)dst);

    map_put(&links->waits, key, map_get(&links->waits, key) + (uint64_t)ns);
}

/* A link among those that it can be compared with. */
struct ranked {
    unsigned kind;
    int64_t best_ns;
    struct link_result *link;
};

static int ranked_order(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;

    return a->kind != b->kind ? ORDER(a->kind, b->kind) : ORDER(a->best_ns, b->best_ns);
}

/* The best time is the one that noise and a busy sender have touched least. */
static void find_slow(struct results *results)
{
    const struct job *job = results->job;
    VEC(struct ranked) all = {0};

    VEC_EACH (link, results->links) {
        bool remote = job->ranks.at[link->src].host != job->ranks.at[link->dst].host;
        if (link->count >= LEAST_TRANSFERS)
            *VEC_PUSH(all) = (struct ranked){2 * link->bin + remote, link->best_ns, link};
    }
    TABLE_SORT(all, ranked_order);
    for (size_t first = 0, limit; first < all.count; first = limit) {
        for (limit = first; limit < all.count && all.at[limit].kind == all.at[first].kind;)
            limit++;
        for (size_t i = first; i < limit && limit - first >= LEAST_PAIRS; i++) {
            struct link_result *link = all.at[i].link;
            link->usual_ns = all.at[(first + limit - 1) / 2].best_ns;
            link->slow = link->best_ns > SLOW_FACTOR * link->usual_ns &&
                         link->best_ns - link->usual_ns > SLOW_EXCESS_NS + link->error_ns;
        }
    }
    VEC_FREE(all);
}

static int pair_order(int32_t src, int32_t dst, int32_t other_src, int32_t other_dst)
{
    return src != other_src ? ORDER(src, other_src) : ORDER(dst, other_dst);
}

static int link_order(const void *left, const void *right)
{
    const struct link_result *a = left, *b = right;
    int order = pair_order(a->src, a->dst, b->src, b->dst);

    return order ? order : ORDER(a->bin, b->bin);
}

static void add_speeds(struct pair_result *pair, const struct results *results, size_t *next)
{
    uint64_t bytes = 0;
    int64_t ns = 0;

    for (; *next < results->links.count; ++*next) {
        const struct link_result *link = &results->links.at[*next];
        int order = pair_order(link->src, link->dst, pair->traffic.src, pair->traffic.dst);
        if (order > 0)
            break;
        /* A time that the clocks' error could swallow is not known. */
        if (order < 0 || link->best_ns <= link->error_ns)
            continue;
        if (link->bin <= SMALL_BIN && (!pair->latency_ns || link->best_ns < pair->latency_ns))
            pair->latency_ns = link->best_ns;
        bytes += link->bin >= LARGE_BIN ? link->bytes : 0;
        ns += link->bin >= LARGE_BIN ? link->time_ns : 0;
    }
    pair->gbps = tally_gbps(bytes, ns);
}

static uint32_t host_of(const struct job *job, int32_t rank)
{
    return (size_t)rank < job->ranks.count ? job->ranks.at[rank].host : 0;
}

static int host_pair_order(const void *left, const void *right)
{
    const struct host_pair_result *a = left, *b = right;

    return a->bytes != b->bytes ? ORDER(b->bytes, a->bytes)
                                : ORDER(table_key(a->src, a->dst), table_key(b->src, b->dst));
}

static void list_pairs(struct links *links)
{
    struct results *results = links->results;
    struct map places = {0};
    size_t count, next_link = 0;
    struct job_pair *pairs = tally_pairs(links->tally, &count);

    for (size_t i = 0; i < count; i++) {
        const struct job_pair *traffic = &pairs[i];
        if (!filter_has_rank(results->filter, traffic->src) &&
            !filter_has_rank(results->filter, traffic->dst))
            continue;
        struct pair_result *pair = VEC_PUSH(results->pairs);
        pair->traffic = *traffic;
        pair->wait_ns =
            (int64_t)map_get(&links->waits, table_key((uint32_t)traffic->src, (uint32_t)traffic->dst));
        add_speeds(pair, results, &next_link);

        uint32_t src = host_of(results->job, traffic->src), dst = host_of(results->job, traffic->dst);
        struct host_pair_result *hosts = TABLE_ENTRY(results->host_pairs, places, table_key(src, dst));
        *hosts =
            (struct host_pair_result){src, dst, hosts->count + traffic->count, hosts->bytes + traffic->bytes};
    }
    TABLE_SORT(results->host_pairs, host_pair_order);
    map_free(&places);
    free(pairs);
}

void links_finish(struct links *links)
{
    struct results *results = links->results;
    size_t kept = 0;

    VEC_EACH (link, results->links) {
        link->error_ns = clock_error_between(results->job, link->src, link->dst);
        if (link->error_ns >= 0)
            results->links.at[kept++] = *link;
    }
    results->links.count = kept;
    TABLE_SORT(results->links, link_order);
    find_slow(results);
    list_pairs(links);
    tally_free(links->tally);
    map_free(&links->places);
    map_free(&links->waits);
    free(links);
}
