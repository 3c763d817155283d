#include "analysis/results.h"

const char *wait_kind_name(enum wait_kind kind, bool json)
{
    static const char *const names[WAIT_KINDS][2] = {
        [WAIT_NONE] = {"none", "none"},
        [WAIT_LATE_SENDER] = {"late sender", "late_sender"},
        [WAIT_LATE_RECEIVER] = {"late receiver", "late_receiver"},
        [WAIT_BARRIER] = {"wait at barrier", "barrier"},
        [WAIT_COLLECTIVE] = {"wait at collective", "collective"},
        [WAIT_LATE_ROOT] = {"late root", "late_root"},
        [WAIT_EARLY_REDUCE] = {"early reduce", "early_reduce"},
    };

    return names[kind][json];
}

void results_free(struct results *results)
{
    if (!results)
        return;
    void *owned[] = {results->ranks.at,    results->functions.at,  results->comms.at,     results->sites.at,
                     results->pairs.at,    results->host_pairs.at, results->links.at,     results->causes.at,
                     results->culprits.at, results->path.at,       results->path_legs.at, results->misuse.at,
                     results->symbols.at,  results->tree.at,       results->zones.at,     results->frames.at,
                     results->locks.at,    results->allocs.at,     results->counters.at,  results->marks.at,
                     results->threads.at};
    for (size_t i = 0; i < COUNT_OF(owned); i++)
        free(owned[i]);
    free(results);
}
