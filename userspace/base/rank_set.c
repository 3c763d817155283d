#include "base/rank_set.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool parse_rank(const char **text, int32_t *rank)
{
    char *end;

    *text += strspn(*text, " \t");
    if (!isdigit((unsigned char)**text))
        return false;
    long value = strtol(*text, &end, 10);
    *text = end + strspn(end, " \t");
    *rank = (int32_t)value;
    return value < INT32_MAX;
}

bool rank_set_parse(struct rank_set *set, const char *text)
{
    do {
        struct rank_range range;
        if (!parse_rank(&text, &range.first))
            return false;
        range.last = range.first;
        if (*text == '-') {
            text++;
            if (!parse_rank(&text, &range.last) || range.last < range.first)
                return false;
        }
        *VEC_PUSH(set->ranges) = range;
    } while (*text++ == ',');
    return text[-1] == '\0';
}

void rank_set_add(struct rank_set *set, int32_t rank)
{
    struct rank_range *last = set->ranges.count ? &set->ranges.at[set->ranges.count - 1] : NULL;

    if (last && rank >= last->first && rank - 1 <= last->last)
        last->last = rank > last->last ? rank : last->last;
    else
        *VEC_PUSH(set->ranges) = (struct rank_range){rank, rank};
}

bool rank_set_has(const struct rank_set *set, int32_t rank)
{
    for (size_t i = 0; i < set->ranges.count; i++)
        if (rank >= set->ranges.at[i].first && rank <= set->ranges.at[i].last)
            return true;
    return false;
}

char *rank_set_format(const struct rank_set *set)
{
    size_t size = 26 * set->ranges.count + 1;
    char *text = alloc_zeroed(size, 1);

    for (size_t i = 0, used = 0; i < set->ranges.count; i++) {
        struct rank_range range = set->ranges.at[i];
        used += (size_t)snprintf(text + used, size - used, "%s%d", i ? "," : "", range.first);
        if (range.last > range.first)
            used += (size_t)snprintf(text + used, size - used, "-%d", range.last);
    }
    return text;
}

void rank_set_free(struct rank_set *set)
{
    VEC_FREE(set->ranges);
}
