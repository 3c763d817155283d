/* Requests never completed, messages never received and communicators never freed. */
#pragma once

#include "analysis/results.h"

struct misuse;

struct misuse *misuse_new(struct results *results);
/* Takes every event, whatever the filter. */
void misuse_event(struct misuse *misuse, const struct mpitrace_event *event, uint32_t site);
void misuse_add(struct misuse *misuse, enum misuse_kind kind, uint32_t site, uint16_t function,
                struct moment call);
/* Fills in the results, and frees misuse. */
void misuse_finish(struct misuse *misuse);
