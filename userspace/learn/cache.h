/* Keeps what was learned of a library from one run to the next, by its owner and its contents. */
#pragma once

#include "learn/library.h"

/* MPITRACE_BPF_CACHE names another folder; an empty value means none. */
#define CACHE_FOLDER "/var/cache/mpitrace-bpf"

bool cache_load(struct library *library);
void cache_store(const struct library *library);
