/*
 * Wall clocks that agree with every message are left as they are. Otherwise:
 * 1. Each pair of clocks gets the drift and offset that leave the most room between its messages.
 * 2. Least squares make one line for each clock of those.
 * 3. The lines are moved until every message holds (difference constraints, by Bellman-Ford).
 * 4. If no lines can, because drifts changed, step 3 is done for ever shorter periods.
 * 5. The room that is left on the shortest round trip to the reference bounds each clock's error.
 */
#include "merge/clock_fit.h"

#include <string.h>

#include "base/map.h"

#define MAX_DRIFT 1e-3 /* twice what NTP may slew */
#define MAX_PERIODS 4096
#define ERROR_PERIODS 4
#define ROUNDING_NS 3.0
#define SWEEPS 200
/* One-way traffic shows a drift only if its delays are steady, so it counts for little. */
#define ONE_WAY_WEIGHT 1e-6

struct point {
    double sent, arrived; /* each on its own clock, as by clock_map_since_zero */
};

/* The messages from one clock to another. */
struct link {
    uint32_t from, to;
    VEC(struct point) points;
    size_t thinned_count;
    double least_ns; /* in the period at hand, the shortest time in flight; infinite if there is none */
    /* to's correction less from's is offset_ns + drift * time. A weight of 0: nothing is known. */
    double offset_ns, drift, offset_weight, drift_weight;
};

struct clock_fit {
    struct clock_map *maps;
    size_t count;
    double bin_ns;
    double first_ns, last_ns; /* of all messages, once the lines are known */
    VEC(struct link) links;
    struct map index;
};

struct clock_fit *clock_fit_new(struct clock_map *maps, size_t count, double span_ns)
{
    struct clock_fit *fit = alloc_zeroed(1, sizeof *fit);

    for (size_t i = 0; i < count; i++) {
        maps[i].offset_ns = maps[i].drift = 0;
        VEC_FREE(maps[i].knots);
    }

    *fit = (struct clock_fit){.maps = maps, .count = count, .bin_ns = fmax(span_ns / (2 * MAX_PERIODS), 1e6)};
    return fit;
}

static int by_sending(const void *a, const void *b)
{
    const struct point *x = a, *y = b;

    return x->sent != y->sent ? (x->sent > y->sent) - (x->sent < y->sent)
                              : (x->arrived > y->arrived) - (x->arrived < y->arrived);
}

static double delay(const struct point *point)
{
    return point->arrived - point->sent;
}

static bool lies_below(const struct point *left, const struct point *middle, const struct point *right)
{
    return (delay(middle) - delay(left)) * (right->sent - left->sent) <
           (delay(right) - delay(left)) * (middle->sent - left->sent);
}

/* Keeps the lower convex hull of each bin: a line that satisfies those points satisfies the others. */
static void thin(struct link *link, double bin_ns)
{
    struct point *points = link->points.at;
    size_t kept = 0, bin_start = 0;

    qsort(points, link->points.count, sizeof *points, by_sending);
    for (size_t i = 0; i < link->points.count; i++) {
        if (kept && floor(points[i].sent / bin_ns) != floor(points[bin_start].sent / bin_ns))
            bin_start = kept;
        while (kept >= bin_start + 2 && !lies_below(&points[kept - 2], &points[kept - 1], &points[i]))
            kept--;
        points[kept++] = points[i];
    }
    link->points.count = link->thinned_count = kept;
}

static struct link *find_link(const struct clock_fit *fit, uint32_t from, uint32_t to)
{
    uint64_t found = map_get(&fit->index, (uint64_t)from << 32 | to);

    return found ? &fit->links.at[found - 1] : NULL;
}

void clock_fit_add(void *context, uint32_t from, int64_t before_ns, uint32_t to, int64_t after_ns)
{
    struct clock_fit *fit = context;
    struct link *link = find_link(fit, from, to);

    if (!link) {
        link = VEC_PUSH(fit->links);
        *link = (struct link){.from = from, .to = to};
        map_put(&fit->index, (uint64_t)from << 32 | to, fit->links.count);
    }
    *VEC_PUSH(link->points) = (struct point){clock_map_since_zero(&fit->maps[from], before_ns),
                                             clock_map_since_zero(&fit->maps[to], after_ns)};
    if (link->points.count >= 2 * link->thinned_count + 4096)
        thin(link, fit->bin_ns);
}

/* The shortest time in flight, if the arrivals and the sendings are corrected by these drifts. */
static double least_delay(const struct link *link, double sent_drift, double arrived_drift)
{
    double least = INFINITY;

    VEC_EACH (point, link->points) {
        double ns = delay(point) + arrived_drift * point->arrived - sent_drift * point->sent;
        least = ns < least ? ns : least;
    }
    return least;
}

static double span_of(const struct link *link)
{
    return link->points.at[link->points.count - 1].sent - link->points.at[0].sent;
}

/* Concave in drift. Without a way back, it is the height of the line under the delays, at their middle. */
static double room(const struct link *link, const struct link *back, double drift)
{
    double middle = (link->points.at[0].arrived + link->points.at[link->points.count - 1].arrived) / 2;

    return least_delay(link, 0, drift) + (back ? least_delay(back, drift, 0) : -drift * middle);
}

static void estimate_drift(struct link *link, const struct link *back)
{
    const double golden = 0.6180339887498949;
    double low = -MAX_DRIFT, high = MAX_DRIFT;
    double left = high - golden * (high - low), right = low + golden * (high - low);
    double at_left = room(link, back, left), at_right = room(link, back, right);
    double span = back ? fmin(span_of(link), span_of(back)) : span_of(link);

    while ((high - low) * span > 1) {
        if (at_left < at_right) {
            low = left, left = right, at_left = at_right;
            at_right = room(link, back, right = low + golden * (high - low));
        } else {
            high = right, right = left, at_right = at_left;
            at_left = room(link, back, left = high - golden * (high - low));
        }
    }
    /* A best drift at the edge of the possible is no estimate: the messages do not pin it down. */
    if (span <= 0 || fabs(low + high) / 2 > 0.99 * MAX_DRIFT)
        return;
    link->drift = (low + high) / 2;
    double sharpness = span / (back ? fmax(fabs(room(link, back, link->drift)), 1000) : 1000);
    link->drift_weight = sharpness * sharpness * (back ? 1 : ONE_WAY_WEIGHT);
}

static void estimate_offset(const struct clock_fit *fit, struct link *link, const struct link *back)
{
    double from = fit->maps[link->from].drift, to = fit->maps[link->to].drift;
    double there = least_delay(link, from, to), home = least_delay(back, to, from);

    link->offset_ns = (home - there) / 2;
    link->offset_weight = pow(fmax(fabs(home + there), 1000), -2);
}

static double weight_of(const struct link *link, bool drift)
{
    return drift ? link->drift_weight : link->offset_weight;
}

static double step_of(const struct link *link, bool drift)
{
    return drift ? link->drift : link->offset_ns;
}

/* Spreads values outwards from each clock that has none, along the weightiest links first (Prim). */
static void spread_along_tree(const struct clock_fit *fit, bool drift, double *values)
{
    bool *placed = alloc_zeroed(fit->count, sizeof *placed);
    double *best = alloc_zeroed(fit->count, sizeof *best);

    for (size_t round = 0; round < fit->count; round++) {
        uint32_t next = UINT32_MAX;
        for (uint32_t i = 0; i < fit->count; i++)
            if (!placed[i] && (next == UINT32_MAX || best[i] > best[next]))
                next = i;
        placed[next] = true;
        for (uint32_t i = 0; i < 2 * fit->count; i++) {
            uint32_t other = i / 2;
            const struct link *link = placed[other] ? NULL
                                      : i % 2       ? find_link(fit, other, next)
                                                    : find_link(fit, next, other);
            if (link && weight_of(link, drift) > best[other]) {
                best[other] = weight_of(link, drift);
                values[other] = values[next] + (i % 2 ? -1 : 1) * step_of(link, drift);
            }
        }
    }
    free(placed);
    free(best);
}

/* The values whose differences fit the links' best. The first is 0. The caller frees them. */
static double *least_squares(const struct clock_fit *fit, bool drift)
{
    double *values = alloc_zeroed(fit->count, sizeof *values);
    struct {
        double pull, weight;
    } *sums = alloc_zeroed(fit->count, sizeof *sums);

    spread_along_tree(fit, drift, values);
    for (int sweep = 0; sweep < SWEEPS; sweep++) {
        memset(sums, 0, fit->count * sizeof *sums);
        VEC_EACH (link, fit->links) {
            double weight = weight_of(link, drift);
            double miss = step_of(link, drift) - (values[link->to] - values[link->from]);
            sums[link->to].pull += weight * miss, sums[link->to].weight += weight;
            sums[link->from].pull -= weight * miss, sums[link->from].weight += weight;
        }
        for (size_t i = 0; i < fit->count; i++)
            values[i] += sums[i].weight > 0 ? sums[i].pull / sums[i].weight / 2 : 0;
    }
    for (size_t i = fit->count; i-- > 0;)
        values[i] -= values[0];
    free(sums);
    return values;
}

static void fit_lines(struct clock_fit *fit)
{
    VEC_EACH (link, fit->links) {
        const struct link *back = find_link(fit, link->to, link->from);
        if (!back || link->from < link->to)
            estimate_drift(link, back);
    }
    double *values = least_squares(fit, true);
    for (size_t i = 0; i < fit->count; i++)
        fit->maps[i].drift = fmin(fmax(values[i], -2 * MAX_DRIFT), 2 * MAX_DRIFT);
    free(values);

    VEC_EACH (link, fit->links) {
        const struct link *back = find_link(fit, link->to, link->from);
        if (back && link->from < link->to)
            estimate_offset(fit, link, back);
    }
    values = least_squares(fit, false);
    for (size_t i = 0; i < fit->count; i++)
        fit->maps[i].offset_ns = values[i];
    free(values);
}

static double corrected(const struct clock_map *map, double ns)
{
    return ns + clock_map_correction(map, ns);
}

/* Sets each link's least_ns from the messages that were sent in this period of corrected time. */
static void select_period(struct clock_fit *fit, double begin_ns, double end_ns)
{
    VEC_EACH (link, fit->links) {
        const struct clock_map *from = &fit->maps[link->from], *to = &fit->maps[link->to];
        const struct point *points = link->points.at;
        size_t at = 0;
        for (size_t end = link->points.count; at < end;) {
            size_t middle = (at + end) / 2;
            if (corrected(from, points[middle].sent) < begin_ns)
                at = middle + 1;
            else
                end = middle;
        }
        link->least_ns = INFINITY;
        for (double sent; at < link->points.count && (sent = corrected(from, points[at].sent)) <= end_ns;
             at++)
            link->least_ns = fmin(link->least_ns, corrected(to, points[at].arrived) - sent);
    }
}

/* Raises receivers, or lowers senders, until no time in flight is below floor_ns. False if that never ends.
 */
static bool push(const struct clock_fit *fit, double *values, bool raise, double floor_ns)
{
    for (size_t round = 0; round <= fit->count; round++) {
        bool moved = false;
        VEC_EACH (link, fit->links) {
            double lack = floor_ns - (link->least_ns + values[link->to] - values[link->from]);
            if (lack > 0.5) {
                values[raise ? link->to : link->from] += raise ? lack : -lack;
                moved = true;
            }
        }
        if (!moved)
            return true;
    }
    return false;
}

/* Moves values little, so that the selected messages hold. The mean of two solutions is a third. */
static bool satisfy(const struct clock_fit *fit, double *values, double tolerance_ns)
{
    double *raised = alloc_copy(values, fit->count * sizeof *values);
    double *lowered = alloc_copy(values, fit->count * sizeof *values);
    bool possible = push(fit, raised, true, ROUNDING_NS - tolerance_ns) &&
                    push(fit, lowered, false, ROUNDING_NS - tolerance_ns);

    for (size_t i = 0; possible && i < fit->count; i++)
        values[i] = (raised[i] + lowered[i] - raised[0] - lowered[0]) / 2;
    free(raised);
    free(lowered);
    return possible;
}

/* True if lines satisfy every message. If not, they come as near as they can. */
static bool move_lines(struct clock_fit *fit)
{
    double *values = alloc_zeroed(fit->count, sizeof *values), tolerance_ns = 0;

    select_period(fit, -INFINITY, INFINITY);
    while (!satisfy(fit, values, tolerance_ns) && tolerance_ns < 0x1p64)
        tolerance_ns = 4 * tolerance_ns + 1000;
    for (size_t i = 0; i < fit->count; i++)
        fit->maps[i].offset_ns += values[i];
    free(values);
    fit->first_ns = INFINITY, fit->last_ns = -INFINITY;
    VEC_EACH (link, fit->links) {
        const struct clock_map *map = &fit->maps[link->from];
        fit->first_ns = fmin(fit->first_ns, corrected(map, link->points.at[0].sent));
        fit->last_ns = fmax(fit->last_ns, corrected(map, link->points.at[link->points.count - 1].sent));
    }
    return tolerance_ns == 0;
}

/* Each knot satisfies the periods on both its sides, and so does whatever lies between two knots. */
static bool bend_lines(struct clock_fit *fit, size_t periods)
{
    double step_ns = (fit->last_ns - fit->first_ns) / (double)periods;
    double *rows = alloc_zeroed((periods + 1) * fit->count, sizeof *rows);
    bool possible = step_ns > 0;

    for (size_t knot = 0; knot <= periods && possible; knot++) {
        double *row = rows + knot * fit->count, at_ns = fit->first_ns + (double)knot * step_ns;
        if (knot)
            memcpy(row, row - fit->count, fit->count * sizeof *row);
        select_period(fit, at_ns - step_ns - fit->bin_ns, at_ns + step_ns + fit->bin_ns);
        possible = satisfy(fit, row, 0);
        /* Time must not run backwards, nor durations change by much. */
        for (size_t i = 0; knot && i < fit->count; i++)
            possible &= fabs(row[i] - (row - fit->count)[i]) < step_ns / 10;
    }
    for (size_t i = 1; possible && i < fit->count; i++) {
        fit->maps[i].first_knot_ns = fit->first_ns;
        fit->maps[i].knot_step_ns = step_ns;
        for (size_t knot = 0; knot <= periods; knot++)
            *VEC_PUSH(fit->maps[i].knots) = rows[knot * fit->count + i];
    }
    free(rows);
    return possible;
}

/* The least time in flight on any path from the reference to each clock, or back. */
static void shortest_paths(const struct clock_fit *fit, bool outward, double *lengths)
{
    for (size_t i = 0; i < fit->count; i++)
        lengths[i] = i ? INFINITY : 0;
    for (bool moved = true; moved;) {
        moved = false;
        VEC_EACH (link, fit->links) {
            double *far = &lengths[outward ? link->to : link->from];
            double length = lengths[outward ? link->from : link->to] + fabs(link->least_ns);
            moved |= length < *far;
            *far = fmin(*far, length);
        }
    }
}

/* Raises each error to what the selected messages allow, where they give a bound. */
static void widen_errors(struct clock_fit *fit, bool unbounded_only)
{
    double *there = alloc_zeroed(2 * fit->count, sizeof *there), *home = there + fit->count;

    shortest_paths(fit, true, there);
    shortest_paths(fit, false, home);
    for (size_t i = 0; i < fit->count; i++) {
        /* A line that is within a bound in its first and last quarter is within twice that at its ends. */
        double bound = ceil(2 * fmax(there[i], home[i]));
        int64_t *error_ns = &fit->maps[i].error_ns;
        if (bound < 0x1p62 && bound > (double)*error_ns && (!unbounded_only || *error_ns < 0))
            *error_ns = (int64_t)bound;
    }
    free(there);
}

static bool all_hold(const struct clock_fit *fit)
{
    VEC_EACH (link, fit->links)
        if (least_delay(link, 0, 0) < ROUNDING_NS)
            return false;
    return true;
}

int64_t clock_fit_finish(struct clock_fit *fit)
{
    double worst_ns = 0;

    VEC_EACH (link, fit->links)
        thin(link, fit->bin_ns);
    if (!all_hold(fit))
        fit_lines(fit);
    bool held = move_lines(fit);
    for (size_t periods = 4; !held && periods <= MAX_PERIODS; periods *= 4)
        held = bend_lines(fit, periods);

    for (size_t i = 0; i < fit->count; i++)
        fit->maps[i].error_ns = i ? -1 : 0;
    double step_ns = (fit->last_ns - fit->first_ns) / ERROR_PERIODS;
    for (int i = 0; i < ERROR_PERIODS && fit->links.count; i++) {
        select_period(fit, fit->first_ns + i * step_ns, fit->first_ns + (i + 1) * step_ns);
        widen_errors(fit, false);
    }
    select_period(fit, -INFINITY, INFINITY);
    widen_errors(fit, true);
    VEC_EACH (link, fit->links) {
        worst_ns = fmax(worst_ns, -link->least_ns);
        VEC_FREE(link->points);
    }
    int64_t broken_ns = (int64_t)ceil(fmin(worst_ns, 0x1p61));
    for (size_t i = 1; broken_ns && i < fit->count; i++)
        fit->maps[i].error_ns = -1;
    VEC_FREE(fit->links);
    map_free(&fit->index);
    free(fit);
    return broken_ns;
}
