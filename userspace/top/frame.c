#include "top/frame.h"

#include <math.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

const struct top_order top_orders[] = {
    {"rank", "rank", 'r', true},          {"mpi", "mpi_percent", 'm', false},
    {"calls", "calls_per_s", 'c', false}, {"bytes", "bytes_per_s", 'b', false},
    {"age", "age_s", 'a', false},         {0}};

double top_number(json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);

    return json_is_number(value) ? json_number_value(value) : NAN;
}

json_t *top_frame_new(double interval_s)
{
    return json_pack("{sf sf s[]}", "time", (double)clock_read_ns(CLOCK_REALTIME) / NS_PER_S, "interval_s",
                     interval_s, "jobs");
}

static json_t *find(json_t *list, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *found = json_string_value(json_object_get(json_array_get(list, i), key));
        if (found && text && !strcmp(found, text))
            return json_array_get(list, i);
    }
    return NULL;
}

json_t *top_frame_job(json_t *frame, const char *key)
{
    json_t *jobs = json_object_get(frame, "jobs"), *job = find(jobs, "key", key);

    if (!job) {
        job = json_pack("{ss? s[] s[] s[]}", "key", key, "ranks", "functions", "pairs");
        json_array_append_new(jobs, job);
    }
    return job;
}

static void join_function(json_t *functions, json_t *function)
{
    static const char *const sums[] = {"calls_per_s", "bytes_per_s", "time_s"};
    json_t *known = find(functions, "name", json_string_value(json_object_get(function, "name")));

    if (!known)
        json_array_append_new(functions, json_copy(function));
    for (size_t i = 0; known && i < COUNT_OF(sums); i++)
        json_object_set_new(known, sums[i],
                            json_real(top_number(known, sums[i]) + top_number(function, sums[i])));
}

/* A message between hosts is counted on both. The sender's count wins, when sorting brings them together. */
void top_frame_join(json_t *frame, json_t *part)
{
    json_t *jobs = json_object_get(part, "jobs");

    for (size_t i = 0; i < json_array_size(jobs); i++) {
        json_t *from = json_array_get(jobs, i), *functions = json_object_get(from, "functions");
        json_t *job = top_frame_job(frame, json_string_value(json_object_get(from, "key")));
        json_object_update_missing(job, from);
        json_array_extend(json_object_get(job, "ranks"), json_object_get(from, "ranks"));
        json_array_extend(json_object_get(job, "pairs"), json_object_get(from, "pairs"));
        for (size_t f = 0; f < json_array_size(functions); f++)
            join_function(json_object_get(job, "functions"), json_array_get(functions, f));
    }
}

struct entry {
    double value;
    size_t position;
    json_t *json;
};

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    if (a->value != b->value)
        return a->value < b->value ? -1 : 1;
    return a->position < b->position ? -1 : 1;
}

/* Stable, with unknown values last. */
static void sort_by(json_t *list, const char *key, bool rising)
{
    size_t count = json_array_size(list);
    struct entry *entries = alloc_zeroed(count + 1, sizeof *entries);

    for (size_t i = 0; i < count; i++) {
        json_t *json = json_incref(json_array_get(list, i));
        double value = top_number(json, key);
        entries[i] = (struct entry){isnan(value) ? INFINITY : rising ? value : -value, i, json};
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(list, i, entries[i].json);
    free(entries);
}

static void drop_doubles(json_t *pairs)
{
    sort_by(pairs, "dst", true);
    sort_by(pairs, "src", true);
    for (size_t i = json_array_size(pairs); i-- > 1;) {
        json_t *a = json_array_get(pairs, i - 1), *b = json_array_get(pairs, i);
        if (top_number(a, "src") == top_number(b, "src") && top_number(a, "dst") == top_number(b, "dst"))
            json_array_remove(pairs, json_is_true(json_object_get(a, "at_sender")) ? i : i - 1);
    }
}

void top_frame_sort(json_t *frame, const struct top_order *order, bool reversed)
{
    json_t *jobs = json_object_get(frame, "jobs");

    for (size_t i = 0; i < json_array_size(jobs); i++) {
        json_t *job = json_array_get(jobs, i);
        sort_by(json_object_get(job, "ranks"), "rank", true);
        sort_by(json_object_get(job, "ranks"), order->key, order->rising != reversed);
        sort_by(json_object_get(job, "functions"), "time_s", false);
        drop_doubles(json_object_get(job, "pairs"));
        sort_by(json_object_get(job, "pairs"), "bytes_per_s", false);
    }
}
