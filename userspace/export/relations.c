#include "export/relations.h"

#include "report/report.h"

static void add_message(void *context, const struct message *message)
{
    struct relations *self = context;
    const struct message_end *send = &message->send, *recv = &message->recv;

    /* An end without a beginning is an error to Perfetto. */
    if (!filter_has_rank(self->filter, send->rank) || !filter_has_rank(self->filter, recv->rank) ||
        !filter_has_function(self->filter, send->function) ||
        !filter_overlaps(self->filter, send->enter_ns, send->enter_ns))
        return;
    bool early = message->done_ns <= send->enter_ns;

    *VEC_PUSH(self->ranks[send->rank]) =
        (struct relation){send->id, ++self->messages, .type = RELATION_SENDS};
    *VEC_PUSH(self->ranks[recv->rank]) = (struct relation){
        message->done_id == MPITRACE_NO_ID ? recv->id : message->done_id, self->messages,
        .type = early || message->done_id == MPITRACE_NO_ID ? RELATION_RECEIVES_EARLY : RELATION_RECEIVES};
}

static void add_wait(void *context, const struct wait *wait)
{
    struct relations *self = context;

    *VEC_PUSH(self->ranks[wait->rank]) = (struct relation){
        wait->id, (uint64_t)wait->end_ns - (uint64_t)wait->begin_ns, wait->peer, RELATION_WAITS, wait->kind};
}

static void see_event(void *context, const struct mpitrace_event *event)
{
    struct relations *self = context;

    self->earliest_ns = event->enter_ns < self->earliest_ns ? event->enter_ns : self->earliest_ns;
}

static int compare_relations(const void *left, const void *right)
{
    const struct relation *a = left, *b = right;

    return (a->id > b->id) - (a->id < b->id);
}

void relations_find(struct relations *self, struct input *input)
{
    const struct job *job = input_job(input);

    *self = (struct relations){input_filter(input), alloc_zeroed(job->ranks.count + 1, sizeof *self->ranks),
                               job->ranks.count, 0, job->origin_ns};
    results_free(report_analyze(
        input, &(struct analysis_options){
                   .message = add_message, .wait = add_wait, .event = see_event, .context = self}));
    for (size_t rank = 0; rank < self->rank_count; rank++)
        if (self->ranks[rank].count)
            qsort(self->ranks[rank].at, self->ranks[rank].count, sizeof(struct relation), compare_relations);
}

void relations_free(struct relations *self)
{
    for (size_t rank = 0; rank < self->rank_count; rank++)
        free(self->ranks[rank].at);
    free(self->ranks);
}

const struct relation *relations_of(const struct relations *self, int32_t rank, uint64_t id, size_t *count)
{
    const struct relation *all = self->ranks[rank].at;
    size_t low = 0, high = self->ranks[rank].count;

    while (low < high) {
        size_t middle = (low + high) / 2;
        if (all[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    *count = 0;
    while (id != MPITRACE_NO_ID && low + *count < self->ranks[rank].count && all[low + *count].id == id)
        ++*count;
    return *count ? &all[low] : NULL;
}
