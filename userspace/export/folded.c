#include "export/folded.h"

#include <inttypes.h>

#include "analysis/names.h"
#include "base/escape.h"
#include "base/log.h"
#include "report/report.h"

static void put_frame(FILE *out, const struct job *job, uint32_t site)
{
    char safe[2048];

    for (const char *at = escape_terminal(name_of_symbol(job, site).text, safe, sizeof safe); *at; at++)
        fputc(*at == ';' ? ':' : *at, out);
}

bool export_folded(struct input *input, FILE *out)
{
    struct results *results = report_analyze(input, &(struct analysis_options){.profile_only = true});
    VEC(uint32_t) sites = {0};
    bool any = results->tree.count;

    VEC_EACH (leaf, results->tree) {
        if (!leaf->exclusive)
            continue;
        for (const struct sample_node *node = leaf; node != results->tree.at;
             node = &results->tree.at[node->parent])
            *VEC_PUSH(sites) = node->site;
        while (sites.count) {
            put_frame(out, results->job, sites.at[--sites.count]);
            fputc(sites.count ? ';' : ' ', out);
        }
        fprintf(out, "%" PRIu64 "\n", leaf->exclusive);
    }
    if (!any)
        log_error("there are no CPU samples in %s; trace with --sample, and give the recording",
                  filter_is_empty(results->filter) ? "this input" : "the selection");
    VEC_FREE(sites);
    results_free(results);
    return any;
}
