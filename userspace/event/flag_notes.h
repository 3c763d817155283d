/* What the flags of an event mean to someone who looks at that one call. */
#pragma once

#include "event/event.h"

static const struct flag_note {
    enum mpitrace_flag flag;
    const char *text;
} flag_notes[] = {
    {MPITRACE_UNSEEN, "never seen to end"},
    {MPITRACE_LEAKED, "not completed before MPI_Finalize"},
    {MPITRACE_RELEASED, "given up with MPI_Request_free"},
    {MPITRACE_BOUNDED, "may have ended earlier"},
    {MPITRACE_IN_PROGRESS, "had not returned when the trace ended"},
    {MPITRACE_FAILED, "returned an error"},
    {MPITRACE_CANCELLED, "cancelled"},
    {MPITRACE_INFERRED, "source, tag or size is inferred"},
    {MPITRACE_UNRESOLVED, "a rank, tag or size is unknown"},
    {MPITRACE_ANY_SOURCE, "posted with MPI_ANY_SOURCE"},
    {MPITRACE_ANY_TAG, "posted with MPI_ANY_TAG"},
    {MPITRACE_UNTIMED, "duration unknown"},
    {MPITRACE_ROOT, "root of the collective"},
};
