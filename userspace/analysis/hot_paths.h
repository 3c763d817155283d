/* Turns counts of sampled stacks into a tree of symbols and a list of them. */
#pragma once

#include "analysis/results.h"

/* Fills in the results' tree and symbols. counts has an entry for each of the job's first stacks. */
void hot_paths_make(struct results *results, const uint64_t *counts, size_t stacks);
