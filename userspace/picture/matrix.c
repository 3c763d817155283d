#include "picture/matrix.h"

#include <math.h>
#include <strings.h>

#include "picture/caption.h"
#include "sink/tally.h"

const struct metric metrics[METRICS] = {
    [METRIC_BYTES] = {"TotalBytes", "Bytes sent", "bytes", false},
    [METRIC_COUNT] = {"TotalCount", "Messages sent", "", false},
    [METRIC_WAIT] = {"Wait", "Waiting time", "seconds", true},
    [METRIC_MAX_MESSAGE] = {"Max_msg", "Largest message", "bytes", false},
    [METRIC_MIN_MESSAGE] = {"Min_msg", "Smallest message", "bytes", false},
    [METRIC_MEAN_MESSAGE] = {"Avg_msg", "Mean message", "bytes", false},
    [METRIC_MAX_BANDWIDTH] = {"Max_bw", "Highest bandwidth of a call", "Gbit/s", false},
    [METRIC_MIN_BANDWIDTH] = {"Min_bw", "Lowest bandwidth of a call", "Gbit/s", false},
    [METRIC_AVERAGE_BANDWIDTH] = {"Avg_bw", "Bandwidth from first to last message", "Gbit/s", false},
    [METRIC_MEAN_BANDWIDTH] = {"Bw_mean", "Mean bandwidth of the calls", "Gbit/s", false},
    [METRIC_TRANSFER_BANDWIDTH] = {"Transfer_bw", "Bandwidth of large messages, without waiting", "Gbit/s",
                                   true},
    [METRIC_LATENCY] = {"Latency", "Fastest small message", "seconds", true},
    [METRIC_START] = {"Start", "Time of the first message", "seconds", false},
    [METRIC_ELAPSE] = {"Elapse", "Time from first to last message", "seconds", false},
};

struct matrix_cell {
    struct job_pair traffic;
    double wait_ns;
    int64_t latency_ns; /* the lowest */
    double sum_gbps;    /* over the pairs that have a transfer bandwidth */
    uint32_t rated_pairs;
};

enum metric_id metric_find(const char *name)
{
    enum metric_id id = 0;

    while (id < METRICS && strcasecmp(name, metrics[id].name) != 0)
        id++;
    return id;
}

static void add_traffic(struct job_pair *sum, const struct job_pair *more)
{
    if (!sum->count) {
        *sum = *more;
        return;
    }
    sum->first_ns = more->first_ns < sum->first_ns ? more->first_ns : sum->first_ns;
    sum->last_ns = more->last_ns > sum->last_ns ? more->last_ns : sum->last_ns;
    sum->min_bytes = more->min_bytes < sum->min_bytes ? more->min_bytes : sum->min_bytes;
    sum->max_bytes = more->max_bytes > sum->max_bytes ? more->max_bytes : sum->max_bytes;
    sum->count += more->count;
    sum->bytes += more->bytes;
    if (more->timed) {
        sum->min_gbps = sum->timed ? fmin(sum->min_gbps, more->min_gbps) : more->min_gbps;
        sum->max_gbps = fmax(sum->max_gbps, more->max_gbps);
        sum->sum_gbps += more->sum_gbps;
        sum->timed += more->timed;
    }
}

static void add_pair(struct matrix_cell *cell, const struct pair_result *pair)
{
    if (pair->traffic.count)
        add_traffic(&cell->traffic, &pair->traffic);
    if (pair->latency_ns && (!cell->latency_ns || pair->latency_ns < cell->latency_ns))
        cell->latency_ns = pair->latency_ns;
    cell->sum_gbps += pair->gbps;
    cell->rated_pairs += pair->gbps > 0;
}

/* For each rank, the number of its own line or its host's, counted from 1; 0 for a rank that is not shown. */
static uint32_t *number_lines(const struct results *results, const struct map *waits, bool by_host,
                              size_t *ranks, size_t *lines)
{
    const struct job *job = results->job;

    *ranks = job->ranks.count;
    for (size_t i = 0; i < results->pairs.count; i++) {
        const struct job_pair *pair = &results->pairs.at[i].traffic;
        size_t highest = (size_t)(pair->src > pair->dst ? pair->src : pair->dst);
        *ranks = highest >= *ranks && highest < JOB_MAX_RANKS ? highest + 1 : *ranks;
    }
    uint32_t *line_of = alloc_zeroed(*ranks + 1, sizeof *line_of);
    uint32_t *host_lines = alloc_zeroed(job->hosts.count, sizeof *host_lines);

    for (size_t i = 0; i < results->pairs.count; i++) {
        const struct job_pair *pair = &results->pairs.at[i].traffic;
        if ((size_t)pair->src < *ranks && (size_t)pair->dst < *ranks)
            line_of[pair->src] = line_of[pair->dst] = 1;
    }
    MAP_EACH (slot, waits)
        if (slot->key >> 32 < *ranks)
            line_of[slot->key >> 32] = 1;
    *lines = 0;
    for (size_t rank = 0; rank < *ranks; rank++) {
        uint32_t host = rank < job->ranks.count ? job->ranks.at[rank].host : 0;
        if (!line_of[rank] && (!filter_has_rank(results->filter, (int32_t)rank) || (by_host && !host)))
            continue;
        if (!by_host || !host_lines[host])
            host_lines[host] = (uint32_t)++ * lines;
        line_of[rank] = host_lines[host];
    }
    free(host_lines);
    return line_of;
}

void matrix_count_wait(void *waits, const struct wait *wait)
{
    uint64_t key = (uint64_t)wait->peer << 32 | (uint32_t)wait->rank;
    uint64_t sum = map_get(waits, key) + (uint64_t)wait->end_ns - (uint64_t)wait->begin_ns;

    if (sum)
        map_put(waits, key, sum);
}

/* NULL unless both ranks are shown. */
static struct matrix_cell *cell_of(const struct matrix *matrix, const uint32_t *line_of, size_t ranks,
                                   size_t src, size_t dst)
{
    if (src >= ranks || dst >= ranks || !line_of[src] || !line_of[dst])
        return NULL;
    return &matrix->cells[(line_of[src] - 1) / matrix->joined * matrix->groups.count +
                          (line_of[dst] - 1) / matrix->joined];
}

void matrix_make(struct matrix *matrix, const struct results *results, const struct map *waits, bool by_host,
                 size_t most_groups)
{
    size_t ranks, lines;
    uint32_t *line_of = number_lines(results, waits, by_host, &ranks, &lines);

    *matrix = (struct matrix){.results = results, .by_host = by_host, .joined = 1};
    while (lines > matrix->joined * most_groups)
        matrix->joined *= 2;
    for (int32_t rank = 0; (size_t)rank < ranks; rank++) {
        if (!line_of[rank])
            continue;
        size_t group = (line_of[rank] - 1) / matrix->joined;
        if (group >= matrix->groups.count)
            VEC_PUSH(matrix->groups)->label =
                by_host ? alloc_string(job_host_of(results->job, rank) ?: "unknown host")
                        : alloc_printf("%d", rank);
        rank_set_add(&matrix->groups.at[group].ranks, rank);
    }
    size_t side = matrix->groups.count;

    matrix->cells = alloc_zeroed(side * side + 1, sizeof *matrix->cells);
    for (size_t i = 0; i < results->pairs.count; i++) {
        const struct pair_result *pair = &results->pairs.at[i];
        struct matrix_cell *cell =
            cell_of(matrix, line_of, ranks, (size_t)pair->traffic.src, (size_t)pair->traffic.dst);
        if (cell)
            add_pair(cell, pair);
    }
    MAP_EACH (slot, waits) {
        struct matrix_cell *cell = cell_of(matrix, line_of, ranks, slot->key >> 32, (uint32_t)slot->key);
        if (cell)
            cell->wait_ns += (double)slot->value;
    }
    free(line_of);
}

void matrix_free(struct matrix *matrix)
{
    for (size_t i = 0; i < matrix->groups.count; i++) {
        free(matrix->groups.at[i].label);
        rank_set_free(&matrix->groups.at[i].ranks);
    }
    free(matrix->groups.at);
    free(matrix->cells);
}

static double traffic_value(const struct job *job, const struct job_pair *pair, enum metric_id metric)
{
    switch (metric) {
    case METRIC_BYTES:
        return (double)pair->bytes;
    case METRIC_COUNT:
        return (double)pair->count;
    case METRIC_MAX_MESSAGE:
        return (double)pair->max_bytes;
    case METRIC_MIN_MESSAGE:
        return pair->min_bytes <= pair->max_bytes ? (double)pair->min_bytes : NAN;
    case METRIC_MEAN_MESSAGE:
        return floor((double)pair->bytes / (double)pair->count);
    case METRIC_MAX_BANDWIDTH:
        return pair->timed ? pair->max_gbps : NAN;
    case METRIC_MIN_BANDWIDTH:
        return pair->timed ? pair->min_gbps : NAN;
    case METRIC_MEAN_BANDWIDTH:
        return pair->timed ? tally_mean_gbps(pair) : NAN;
    case METRIC_AVERAGE_BANDWIDTH:
        return tally_average_gbps(pair);
    case METRIC_START:
        return ((double)pair->first_ns - (double)job->origin_ns) / 1e9;
    default:
        return ((double)pair->last_ns - (double)pair->first_ns) / 1e9;
    }
}

double matrix_value(const struct matrix *matrix, enum metric_id metric, size_t sender, size_t receiver)
{
    const struct matrix_cell *cell = &matrix->cells[sender * matrix->groups.count + receiver];
    double value = NAN;

    if (metric == METRIC_WAIT && matrix->results->has_waits && (cell->traffic.count || cell->wait_ns > 0))
        value = cell->wait_ns / 1e9;
    else if (metric == METRIC_LATENCY && cell->latency_ns)
        value = (double)cell->latency_ns / 1e9;
    else if (metric == METRIC_TRANSFER_BANDWIDTH && cell->rated_pairs)
        value = cell->sum_gbps / cell->rated_pairs;
    else if (!metrics[metric].needs_matching && cell->traffic.count)
        value = traffic_value(matrix->results->job, &cell->traffic, metric);
    return isfinite(value) ? value : NAN;
}

char *matrix_axis_title(const struct matrix *matrix, enum metric_id metric, bool senders)
{
    const char *what = matrix->by_host ? "host" : "rank";

    if (metric == METRIC_WAIT)
        return alloc_printf(senders ? "%s that was waited for" : "%s that waited", what);
    return alloc_printf(senders ? "sending %s" : "receiving %s", what);
}

char *matrix_note(const struct matrix *matrix)
{
    char *omissions = caption_omissions(matrix->results);

    if (matrix->joined == 1)
        return omissions;
    char *note = alloc_printf("Each cell joins %zu × %zu %s. %s", matrix->joined, matrix->joined,
                              matrix->by_host ? "hosts" : "ranks", omissions);

    free(omissions);
    return note;
}
