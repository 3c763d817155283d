/*
 * The chain of work that decided the run time. Each rank carries the path that leads to where it stands.
 * When its wait ends it drops that, and takes over the path of the rank that it waited for.
 */
#pragma once

#include "analysis/lanes.h"

struct critical_path;

struct critical_path *critical_path_new(struct results *results, struct lanes *lanes, bool with_legs);
void critical_path_begin(struct critical_path *path, int32_t rank, int64_t ns);
/* In the order of time. */
void critical_path_hand_over(struct critical_path *path, int32_t from, int32_t to, int64_t ns);
/* No hand-over before ns is to come. Takes the calls that ended by then out of the lanes. */
void critical_path_advance(struct critical_path *path, int64_t ns);
/* Gives the results the path of the rank that ended last, and frees path. */
void critical_path_finish(struct critical_path *path);
