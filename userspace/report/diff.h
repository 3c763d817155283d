/* What changed between two runs. Times are per rank, so that runs of different sizes compare. */
#pragma once

#include "report/report.h"

json_t *diff_json(const struct results *before, const struct results *after);
/* rows is the most that a table gets; 0 for all. */
void diff_print(FILE *out, const struct results *before, const struct results *after, size_t rows);
