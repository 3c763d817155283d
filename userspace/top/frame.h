/*
 * What top knows of one interval. It is the JSON that `top --json` prints (docs/live.md), so that frames of
 * several hosts can be joined. A frame may come from anywhere: readers take a missing value as unknown.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct top_order {
    const char *name, *key;
    char letter;
    bool rising;
};

/* Ends with a NULL name. The first is by rank. */
extern const struct top_order top_orders[];

json_t *top_frame_new(double interval_s);
/* The frame's job of this key, which is added if it is missing. */
json_t *top_frame_job(json_t *frame, const char *key);
/* Adds another host's frame of the same interval. */
void top_frame_join(json_t *frame, json_t *part);
/* Ranks in this order, functions by time and pairs by bytes. */
void top_frame_sort(json_t *frame, const struct top_order *order, bool reversed);

/* NAN when it is unknown. */
double top_number(json_t *object, const char *key);
