/*
 * The loaders of one session may share a folder over a network. A marker there names the job that has the
 * folder, so that they do not take each other's logs for a stranger's.
 */
#pragma once

#include <stdint.h>

#include "base/safe_dir.h"

enum marker {
    MARKER_NONE,
    MARKER_THIS_JOB,
    MARKER_OTHER_JOB,
};

enum marker marker_read(const struct safe_dir *folder, uint32_t session, const char *key);
/* Unless there is one. A process leaves at most one, which goes when it exits. */
void marker_leave(const struct safe_dir *folder, uint32_t session, const char *key);
