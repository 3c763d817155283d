/* Tables for pandas and spreadsheets. docs/analysis.md lists their columns. */
#pragma once

#include <stdio.h>

#include "input/input.h"

enum csv_table {
    CSV_CALLS,
    CSV_MESSAGES,
    CSV_PAIRS,
    CSV_TABLES
};

/* "calls", "messages", "pairs". */
extern const char *const csv_table_names[CSV_TABLES];

/* One pass over the input. Writes each table whose stream is not NULL. */
void export_csv(struct input *input, FILE *const out[CSV_TABLES]);
