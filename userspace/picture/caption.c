#include "picture/caption.h"

#include <stdio.h>

#include "base/units.h"

char *caption_of(const struct results *results)
{
    const struct job *job = results->job;
    size_t ranks = job->world_size > 0 ? (size_t)job->world_size : job->ranks.count,
           hosts = job->hosts.count - 1;
    size_t chosen = 0;
    char some[48] = "", where[300] = "";

    for (size_t rank = 0; rank < job->ranks.count; rank++)
        chosen += job->ranks.at[rank].traced && filter_has_rank(results->filter, (int32_t)rank);
    if (chosen && chosen < ranks)
        snprintf(some, sizeof some, "%s of ", units_count(chosen).text);
    if (hosts > 1)
        snprintf(where, sizeof where, " on %s hosts", units_count(hosts).text);
    else if (hosts && job->hosts.at[1].name)
        snprintf(where, sizeof where, " on %s", job->hosts.at[1].name);
    return alloc_printf("%s%s rank%s%s%s%s", some, units_count(ranks).text, ranks == 1 ? "" : "s", where,
                        job->library ? " · " : "", job->library ?: "");
}
