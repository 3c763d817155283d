/* Builds a filter from what a user typed. */
#pragma once

#include "event/filter.h"

/* Adds the functions of a list such as "Send, MPI_I*". Returns NULL, or a sentence that the caller frees. */
char *selection_add_functions(struct filter *filter, const char *list);
