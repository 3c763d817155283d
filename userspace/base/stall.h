/* Lets other threads see that one is stuck on a disk or a terminal, so that they need not wait for it. */
#pragma once

#include <stdbool.h>

/* Around a call that has no time limit. */
void stall_begin(void);
void stall_end(void);
/* Whether such a call has lasted a second. */
bool stall_is_long(void);
/* Makes stall_is_long true at once, until it is called with false. For signal handlers too. */
void stall_announce(bool stalled);
