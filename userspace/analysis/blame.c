#include "analysis/blame.h"

#include "analysis/collectives.h"
#include "analysis/doing.h"

#define SHARES 4        /* of the causes of one wait, the largest are passed on */
#define MIXED_SHARES 16 /* while several waits are added up */
#define MOST_MEMORIES 48
#define RECENT_MEMORIES 24
#define LONG_MEMORY 16 /* an older wait is kept for this many times its length */

struct share {
    uint32_t cause;
    float part;
};

/* A wait that may be why its rank comes late. */
struct memory {
    int64_t end_ns, ns;
    const struct group *group;
    int32_t peer;
    uint32_t count;
    struct share shares[SHARES];
};

struct past {
    VEC(struct memory) waits;
};

struct blame {
    struct results *results;
    struct map places;
    VEC(struct past) pasts;
    struct doing *doing;
};

struct mixture {
    size_t count;
    struct share shares[MIXED_SHARES];
};

struct blame *blame_new(struct results *results)
{
    struct blame *blame = alloc_zeroed(1, sizeof *blame);

    blame->results = results;
    blame->doing = doing_new(results->job);
    return blame;
}

/* When the rank of this past last waited for the other, or along with it. */
static int64_t last_meeting(const struct past *past, int32_t other, int64_t before_ns)
{
    for (size_t i = past->waits.count; i; i--) {
        const struct memory *wait = &past->waits.at[i - 1];
        if (wait->end_ns <= before_ns &&
            (wait->peer == other || (wait->group && group_has(wait->group, other))))
            return wait->end_ns;
    }
    return LONG_AGO;
}

static int64_t part_since(const struct memory *wait, int64_t since_ns)
{
    return wait->end_ns - wait->ns >= since_ns ? wait->ns : wait->end_ns - since_ns;
}

static int64_t waited_since(const struct past *past, int64_t since_ns)
{
    int64_t sum = 0;

    for (size_t i = past->waits.count; i && past->waits.at[i - 1].end_ns > since_ns; i--)
        sum += part_since(&past->waits.at[i - 1], since_ns);
    return sum;
}

static void mix(struct mixture *mixture, uint32_t cause, float part)
{
    struct share *shares = mixture->shares;
    size_t at = 0;

    while (at < mixture->count && shares[at].cause != cause)
        at++;
    if (at < mixture->count)
        part += shares[at].part;
    else if (at < MIXED_SHARES)
        mixture->count++;
    else if (shares[--at].part > part)
        return;
    for (; at && shares[at - 1].part < part; at--)
        shares[at] = shares[at - 1];
    shares[at] = (struct share){cause, part};
}

/* Keeps the largest shares, and scales them to add up to whole. */
static void trim(struct mixture *mixture, size_t most, float whole)
{
    float sum = 0;

    mixture->count = MIN(mixture->count, most);
    for (size_t i = 0; i < mixture->count; i++)
        sum += mixture->shares[i].part;
    for (size_t i = 0; i < mixture->count && sum > 0; i++)
        mixture->shares[i].part *= whole / sum;
}

static void remember(struct past *past, const struct delay *delay, const struct mixture *mixture)
{
    /* Nothing from before a meeting of all ranks can make one of them late. */
    if (delay->group && group_is_world(delay->group) && delay->awaited.ns == delay->wait.end_ns)
        past->waits.count = 0;
    if (past->waits.count == MOST_MEMORIES) {
        size_t kept = 0;
        for (size_t i = 0; i < MOST_MEMORIES; i++) {
            const struct memory *old = &past->waits.at[i];
            if (i >= MOST_MEMORIES - RECENT_MEMORIES ||
                (kept < RECENT_MEMORIES / 2 && (delay->wait.end_ns - old->end_ns) / LONG_MEMORY < old->ns))
                past->waits.at[kept++] = *old;
        }
        past->waits.count = kept;
    }
    struct memory *memory = VEC_PUSH(past->waits);
    memory->end_ns = delay->wait.end_ns;
    memory->ns = delay->wait.end_ns - delay->wait.begin_ns;
    memory->group = delay->group;
    memory->peer = delay->wait.peer;
    memory->count = (uint32_t)mixture->count;
    memcpy(memory->shares, mixture->shares, mixture->count * sizeof *mixture->shares);
}

static uint32_t cause_of(struct blame *blame, struct arrival late)
{
    size_t place = TABLE_PLACE(blame->results->causes, blame->places,
                               table_call_key(late.rank, late.site, late.function));
    struct cause_result *cause = &blame->results->causes.at[place];

    cause->rank = late.rank;
    cause->site = late.site;
    cause->function = late.function;
    return (uint32_t)place;
}

static void charge(struct blame *blame, uint32_t place, const struct wait *wait, int64_t ns, bool passed)
{
    struct cause_result *cause = &blame->results->causes.at[place];

    if (wait->kind == WAIT_NONE) {
        cause->held_ns += ns;
    } else {
        cause->caused_ns += ns;
        cause->passed_ns += passed ? ns : 0;
    }
    if (!passed)
        moment_keep_longer(&cause->worst, (struct moment){cause->rank, wait->end_ns - ns, wait->end_ns});
}

void blame_delay(struct blame *blame, const struct delay *delay, int64_t shown_ns)
{
    const struct wait *wait = &delay->wait;
    (void)TABLE_AT(blame->pasts, MAX(wait->rank, wait->peer));
    struct past *own = &blame->pasts.at[wait->rank], *late = &blame->pasts.at[wait->peer];
    int64_t ns = wait->end_ns - wait->begin_ns;
    int64_t own_ns = last_meeting(own, wait->peer, wait->begin_ns);
    int64_t late_ns = last_meeting(late, wait->rank, wait->end_ns), since_ns = MAX(own_ns, late_ns);
    int64_t excuse_ns = waited_since(late, since_ns);
    struct mixture mixture;

    excuse_ns = excuse_ns ? MIN(MAX(excuse_ns - waited_since(own, since_ns), 0), ns) : 0;
    mixture.count = 0;
    for (size_t i = late->waits.count; excuse_ns && i && late->waits.at[i - 1].end_ns > since_ns; i--) {
        const struct memory *earlier = &late->waits.at[i - 1];
        for (size_t k = 0; k < earlier->count; k++)
            mix(&mixture, earlier->shares[k].cause,
                earlier->shares[k].part * (float)part_since(earlier, since_ns));
    }
    trim(&mixture, SHARES, (float)excuse_ns / (float)ns);

    /* The shares are rounded, so the first takes what is left: all blame adds up to all waiting. */
    int64_t passed_ns = (int64_t)((double)shown_ns * ((double)excuse_ns / (double)ns));
    int64_t direct_ns = excuse_ns == ns ? 0 : shown_ns - passed_ns, left_ns = shown_ns - direct_ns;
    for (size_t i = mixture.count; i; i--) {
        int64_t part_ns =
            i == 1 ? left_ns : MIN((int64_t)((double)shown_ns * mixture.shares[i - 1].part), left_ns);
        charge(blame, mixture.shares[i - 1].cause, wait, part_ns, true);
        left_ns -= part_ns;
    }
    if (excuse_ns < ns) {
        uint32_t cause = cause_of(blame, delay->awaited);
        charge(blame, cause, wait, direct_ns, false);
        mix(&mixture, cause, (float)(ns - excuse_ns) / (float)ns);
        trim(&mixture, SHARES, 1);
        if (direct_ns)
            doing_keep_waiting(blame->doing, wait->peer, wait->begin_ns + excuse_ns, wait->end_ns);
    }
    remember(own, delay, &mixture);
}

void blame_sample(struct blame *blame, const struct mpitrace_event *event)
{
    doing_sample(blame->doing, event);
}

static int cause_order(const void *left, const void *right)
{
    const struct cause_result *a = left, *b = right;
    int order = ORDER(b->caused_ns + b->held_ns, a->caused_ns + a->held_ns);

    return order ? order
                 : ORDER(table_call_key(a->rank, a->site, a->function),
                         table_call_key(b->rank, b->site, b->function));
}

LARGEST_FIRST(culprit_order, struct culprit_result, caused_ns, rank)

void blame_finish(struct blame *blame)
{
    struct results *results = blame->results;
    struct map places = {0};

    TABLE_SORT(results->causes, cause_order);
    for (size_t i = 0; i < results->causes.count; i++) {
        const struct cause_result *cause = &results->causes.at[i];
        if (!cause->caused_ns && !cause->held_ns) {
            results->causes.count = i;
            break;
        }
        struct culprit_result *culprit = TABLE_ENTRY(results->culprits, places, (uint64_t)cause->rank);
        culprit->cause = culprit->caused_ns || culprit->held_ns ? culprit->cause : i;
        culprit->rank = cause->rank;
        culprit->caused_ns += cause->caused_ns;
        culprit->passed_ns += cause->passed_ns;
        culprit->held_ns += cause->held_ns;
    }
    VEC_EACH (culprit, results->culprits)
        culprit->doing = doing_most(blame->doing, culprit->rank, &culprit->doing_share);
    TABLE_SORT(results->culprits, culprit_order);
    VEC_EACH (past, blame->pasts)
        free(past->waits.at);
    doing_free(blame->doing);
    map_free(&places);
    map_free(&blame->places);
    free(blame->pasts.at);
    free(blame);
}
