#include "merge/align.h"

#include "base/clock.h"
#include "merge/causality.h"
#include "merge/clock_fit.h"

/* Two machines of one name, such as localhost, did not boot within this of each other. */
#define SAME_BOOT_NS (10 * NS_PER_MS)

static void assign_clocks(struct alignment *alignment, struct part *parts, size_t count)
{
    struct map latest_on_host = {0};

    for (struct part *part = parts; part < parts + count; part++) {
        const struct part *other = part->only_host ? map_get_pointer(&latest_on_host, part->only_host) : NULL;
        if (other && llabs(other->wall_offset_ns - part->wall_offset_ns) < SAME_BOOT_NS) {
            part->clock = other->clock;
            continue;
        }
        part->clock = (uint32_t)alignment->clocks.count;
        bool comparable = part->has_wall_clock && parts->has_wall_clock;
        *VEC_PUSH(alignment->clocks) =
            (struct clock_map){.shift_ns = comparable ? part->wall_offset_ns - parts->wall_offset_ns : 0,
                               .zero_ns = parts->import.origin_ns};
        map_put_pointer(&latest_on_host, part->only_host, part);
    }
    map_free(&latest_on_host);
}

static bool fit_clocks(struct alignment *alignment, const struct causality *causality, double span_ns,
                       bool guess)
{
    struct clock_fit *fit = clock_fit_new(alignment->clocks.at, alignment->clocks.count, span_ns);

    causality_each(causality, guess, clock_fit_add, fit);
    alignment->broken_ns = clock_fit_finish(fit);
    return !alignment->broken_ns;
}

void align_parts(struct alignment *alignment, const struct job *job, struct part *parts, size_t count,
                 bool (*next)(void *context, size_t part, struct mpitrace_event *event), void *context)
{
    assign_clocks(alignment, parts, count);
    if (alignment->clocks.count < 2)
        return;
    uint32_t *clock_of_rank = alloc_zeroed(job->ranks.count, sizeof *clock_of_rank);
    for (size_t i = 0; i < count; i++)
        VEC_EACH (rank, parts[i].import.ranks)
            clock_of_rank[*rank] = parts[i].clock;

    struct causality *causality = causality_new(job, clock_of_rank);
    double span_ns = 0;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < count; i++) {
            int64_t first_ns = 0, seen = 0;
            for (struct mpitrace_event event; next(context, i, &event);) {
                first_ns = seen++ ? first_ns : event.enter_ns;
                span_ns = fmax(span_ns, (double)(event.enter_ns - first_ns));
                if (job->ranks.at[event.rank].traced)
                    causality_event(causality, &event);
            }
            reader_rewind(parts[i].reader);
        }
        causality_end_pass(causality);
    }
    if (!fit_clocks(alignment, causality, span_ns, true))
        fit_clocks(alignment, causality, span_ns, false);
    causality_free(causality);
    free(clock_of_rank);
}

void alignment_free(struct alignment *alignment)
{
    VEC_EACH (clock, alignment->clocks)
        VEC_FREE(clock->knots);
    VEC_FREE(alignment->clocks);
}
