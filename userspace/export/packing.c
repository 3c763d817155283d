#include "export/packing.h"

#include <string.h>

/* The first place after 0 whose row ends later than time. */
static size_t first_busy(const struct packing *packing, int64_t time)
{
    size_t low = 1, high = packing->rows.count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (packing->rows.at[middle].end > time)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Periods come in the order of their ends, for which the row that became free last is the best choice. */
size_t packing_take(struct packing *packing, int64_t begin, int64_t end)
{
    if (!packing->rows.count)
        VEC_PUSH(packing->rows)->end = begin;
    if (packing->rows.at[0].end <= begin) {
        packing->rows.at[0].end = end;
        return 0;
    }
    size_t from = first_busy(packing, begin) - 1, to = first_busy(packing, end), number = packing->rows.count;

    if (from) {
        number = packing->rows.at[from].number;
        to--;
        memmove(&packing->rows.at[from], &packing->rows.at[from + 1], (to - from) * sizeof *packing->rows.at);
    } else {
        (void)VEC_PUSH(packing->rows);
        memmove(&packing->rows.at[to + 1], &packing->rows.at[to], (number - to) * sizeof *packing->rows.at);
    }
    packing->rows.at[to] = (struct packed_row){end, number};
    return number;
}
