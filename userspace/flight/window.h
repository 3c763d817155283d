/* Keeps a job's latest events in bounded memory, and passes them on when asked. */
#pragma once

#include "event/job.h"
#include "event/sink.h"

struct window;

/* job and next must outlive the window. What it forgets goes to the ranks' counts, and to next as gaps. */
struct window *window_new(struct job *job, struct sink *next, size_t max_bytes);
void window_free(struct window *window);

void window_add(struct window *window, const struct mpitrace_event *event);
/* Frees the memory of most events that ended before since_ns. */
void window_expire(struct window *window, int64_t since_ns);
/* Passes on the events that ended at or after since_ns, forgets the others, and returns the rows passed. */
uint64_t window_write(struct window *window, int64_t since_ns);
/* since_ns, or the later time up to which events were forgotten for lack of memory. */
int64_t window_overflow_ns(const struct window *window, int64_t since_ns);
