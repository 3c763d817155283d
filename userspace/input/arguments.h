/* The command line that all readers of a trace share: INPUT..., --start, --duration, --ranks, --functions. */
#pragma once

#include <argp.h>

#include "input/input.h"

/* Starts as all zeroes. */
struct input_arguments {
    VEC(const char *) paths;
    struct filter filter; /* its times count from TimeStamp 0 */
};

/* An argp child, whose input is a struct input_arguments. It takes all arguments, and demands one. */
extern const struct argp input_argp;

/*
 * Opens the paths with the filter set, and with progress on a terminal. Prints the warnings, or the error
 * and then returns NULL.
 */
struct input *input_arguments_open(const struct input_arguments *arguments);
void input_arguments_free(struct input_arguments *arguments);
