/* The options that report and diff share. */
#pragma once

#include <argp.h>
#include <stdbool.h>

struct report_arguments {
    bool json;
    size_t rows;
};

/* An argp child, whose input is a struct report_arguments. */
extern const struct argp report_argp;
