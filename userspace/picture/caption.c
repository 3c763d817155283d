#include "picture/caption.h"

#include "base/units.h"

char *caption_of(const struct job *job)
{
    size_t ranks = job->world_size > 0 ? (size_t)job->world_size : job->ranks.count,
           hosts = job->hosts.count - 1;
    char *where = hosts > 1                        ? alloc_printf(" on %zu hosts", hosts)
                  : hosts && job->hosts.at[1].name ? alloc_printf(" on %s", job->hosts.at[1].name)
                                                   : alloc_string("");
    char *caption = alloc_printf("%s rank%s%s%s%s", units_count(ranks).text, ranks == 1 ? "" : "s", where,
                                 job->library ? " · " : "", job->library ?: "");

    free(where);
    return caption;
}
