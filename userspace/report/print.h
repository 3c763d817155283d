/* The parts of the text report. */
#pragma once

#include "report/table.h"
#include "report/words.h"

struct sheet {
    FILE *out;
    const struct results *results;
    const struct job *job;
    size_t rows;
};

void print_waits(const struct sheet *sheet);
void print_profile(const struct sheet *sheet);
void print_traffic(const struct sheet *sheet);
void print_between_calls(const struct sheet *sheet);

/* The cell for a site, which is "-" when there is none. */
static inline void table_site(struct table *table, const struct job *job, uint32_t site)
{
    table_text(table, site ? name_of_site(job, site).text : NULL);
}
