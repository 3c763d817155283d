/* Finds what could make return probes harm a process. */
#include "base/log.h"
#include "collect/features.h"
#include "trace/state.h"

bool hazards_forbid_returns(struct rank *rank)
{
    return rank->tracee.process.seccomp && !features_get(FEATURE_SECCOMP_RETURN)->present;
}
