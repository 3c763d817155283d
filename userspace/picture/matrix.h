/* One metric of the traffic from each sender to each receiver, by rank or by host. */
#pragma once

#include "analysis/analysis.h"

enum metric_id {
    METRIC_BYTES,
    METRIC_COUNT,
    METRIC_WAIT,
    METRIC_MAX_MESSAGE,
    METRIC_MIN_MESSAGE,
    METRIC_MEAN_MESSAGE,
    METRIC_MAX_BANDWIDTH,
    METRIC_MIN_BANDWIDTH,
    METRIC_AVERAGE_BANDWIDTH,
    METRIC_MEAN_BANDWIDTH,
    METRIC_TRANSFER_BANDWIDTH,
    METRIC_LATENCY,
    METRIC_START,
    METRIC_ELAPSE,
    METRICS
};

struct metric {
    const char *name; /* the summary's column, where it has one */
    const char *title;
    const char *unit;    /* "bytes", "seconds", or a word to print after the number */
    bool needs_matching; /* a summary alone cannot give it */
};

extern const struct metric metrics[METRICS];

/* In any letter case. METRICS when there is none. */
enum metric_id metric_find(const char *name);

/* The ranks that share a row and a column. */
struct matrix_group {
    char *label;
    struct rank_set ranks;
};

struct matrix_cell;

struct matrix {
    const struct results *results;
    bool by_host;
    size_t joined; /* ranks or hosts in each group */
    VEC(struct matrix_group) groups;
    struct matrix_cell *cells;
};

/* Adds to a struct map of who waited for whom. Unlike the results' pairs, it covers collectives too. */
void matrix_count_wait(void *waits, const struct wait *wait);

/* Neighbours are joined, so that there are at most most_groups. */
void matrix_make(struct matrix *matrix, const struct results *results, const struct map *waits, bool by_host,
                 size_t most_groups);
void matrix_free(struct matrix *matrix);

/* NAN where there was no traffic, or the value is unknown. */
double matrix_value(const struct matrix *matrix, enum metric_id metric, size_t sender, size_t receiver);
/* "sender (rank)"; the caller frees it. */
char *matrix_axis_title(const struct matrix *matrix, enum metric_id metric, bool senders);
/* What a reader must know of the cells, or an empty text; the caller frees it. */
char *matrix_note(const struct matrix *matrix);
