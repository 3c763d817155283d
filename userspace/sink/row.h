/* One line of a per-rank log. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "event/event.h"

/* The room that row_format needs. A usual row has 202 bytes. */
#define ROW_MAX_BYTES 640

/* The original has another header, with tabs, under DELAY_WRITER. */
size_t row_format_header(char *out, bool tabs);
/* Of a CALL or a DONE; a CALL that is still pending was never seen to end. zero_ns is TimeStamp 0. */
size_t row_format(char *out, const struct mpitrace_event *event, int64_t zero_ns);
