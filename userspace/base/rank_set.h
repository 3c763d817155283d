/* Sets of ranks as text: "0-61,63". */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/alloc.h"

struct rank_range {
    int32_t first, last;
};

struct rank_set {
    VEC(struct rank_range) ranges;
};

/* Adds the ranks that text names; false when it is not such a list. */
bool rank_set_parse(struct rank_set *set, const char *text);
/* Ranks added in ascending order join into ranges. */
void rank_set_add(struct rank_set *set, int32_t rank);
bool rank_set_has(const struct rank_set *set, int32_t rank);
/* The caller frees the text. */
char *rank_set_format(const struct rank_set *set);
void rank_set_free(struct rank_set *set);
