#include "analysis/profile.h"

#include "analysis/tables.h"

#define RECENT 256

struct profile {
    struct results *results;
    struct map site_places;
    uint32_t recent[RECENT]; /* some of those places, which are quicker to look at */
    VEC(struct call_stats) comms;
};

struct profile *profile_new(struct results *results)
{
    struct profile *profile = alloc_zeroed(1, sizeof *profile);

    profile->results = results;
    return profile;
}

static struct site_result *find_site(struct profile *profile, uint32_t site, uint16_t function)
{
    struct site_result *entry =
        TABLE_ENTRY(profile->results->sites, profile->site_places, table_key(site, function));

    entry->site = site;
    entry->function = function;
    profile->recent[(site + function) % RECENT] = (uint32_t)(entry - profile->results->sites.at);
    return entry;
}

static inline struct site_result *site_of(struct profile *profile, uint32_t site, uint16_t function)
{
    struct site_result *sites = profile->results->sites.at;
    uint32_t place = profile->recent[(site + function) % RECENT];

    if (sites && sites[place].site == site && sites[place].function == function)
        return &sites[place];
    return find_site(profile, site, function);
}

static void add_time(struct call_stats *stats, int64_t ns)
{
    stats->calls++;
    stats->time_ns += ns;
    stats->max_ns = MAX(stats->max_ns, ns);
}

/* count is 1, or -1 to take the message back. */
static void add_size(struct call_stats *stats, int64_t sent, int64_t received, int count)
{
    sent = MAX(sent, 0);
    received = MAX(received, 0);
    stats->bytes += (uint64_t)count * ((uint64_t)sent + (uint64_t)received);
    stats->sizes[job_size_bin((uint64_t)MAX(sent, received))] += (uint64_t)count;
}

static bool carries_data(uint16_t function)
{
    return function_table[function].class != CLASS_BARRIER &&
           function_table[function].class != CLASS_COMM_MAKE;
}

static bool has_size(const struct mpitrace_event *event)
{
    if (event->flags & (MPITRACE_PENDING | MPITRACE_CANCELLED) || event->send.bytes < 0 ||
        event->recv.bytes < 0)
        return false;
    /* As in the summary, a send counts once it has begun. Other sizes are only what was asked for. */
    if (event->flags & MPITRACE_IN_PROGRESS)
        return event->role == MPITRACE_SEND;
    if (event->role == MPITRACE_RECV)
        return !(event->flags & MPITRACE_UNSEEN);
    return event->send.bytes || event->recv.bytes || (event->role && carries_data(event->operation));
}

static void note_in_progress(struct results *results, const struct mpitrace_event *event, uint32_t site)
{
    struct moment call = {event->rank, event->enter_ns, event->exit_ns};

    if (!results->in_progress_count++ || moment_length(call) > moment_length(results->in_progress)) {
        results->in_progress = call;
        results->in_progress_function = event->function;
        results->in_progress_site = site;
    }
}

void profile_event(struct profile *profile, const struct mpitrace_event *event, uint32_t site, uint32_t comm)
{
    enum function_class class = function_table[event->function].class;

    if (class == CLASS_INIT || class == CLASS_FINALIZE)
        return;
    struct call_stats *by_site = &site_of(profile, site, event->function)->stats;
    struct call_stats *by_comm = TABLE_AT(profile->comms, comm);
    if (event->kind == MPITRACE_CALL && !event->part) {
        int64_t ns = filter_clip(profile->results->filter, event->enter_ns, event->exit_ns);
        add_time(by_site, ns);
        add_time(by_comm, ns);
        if (event->flags & MPITRACE_IN_PROGRESS)
            note_in_progress(profile->results, event, site);
    }
    if (has_size(event)) {
        add_size(by_site, event->send.bytes, event->recv.bytes, 1);
        add_size(by_comm, event->send.bytes, event->recv.bytes, 1);
    }
}

void profile_add_wait(struct profile *profile, uint32_t site, uint16_t function, uint32_t comm,
                      enum wait_kind kind, struct moment wait)
{
    struct site_result *entry = site_of(profile, site, function);

    entry->stats.wait_ns += moment_length(wait);
    entry->waits_ns[kind] += moment_length(wait);
    moment_keep_longer(&entry->worst_wait, wait);
    TABLE_AT(profile->comms, comm)->wait_ns += moment_length(wait);
}

void profile_resize(struct profile *profile, uint32_t site, uint16_t function, uint32_t comm,
                    int64_t old_bytes, int64_t bytes)
{
    struct call_stats *both[] = {&site_of(profile, site, function)->stats, TABLE_AT(profile->comms, comm)};

    for (size_t i = 0; i < COUNT_OF(both); i++) {
        if (old_bytes >= 0)
            add_size(both[i], 0, old_bytes, -1);
        add_size(both[i], 0, bytes, 1);
    }
}

static void add_stats(struct call_stats *sum, const struct call_stats *part)
{
    sum->calls += part->calls;
    sum->bytes += part->bytes;
    sum->time_ns += part->time_ns;
    sum->wait_ns += part->wait_ns;
    sum->max_ns = MAX(sum->max_ns, part->max_ns);
    for (int bin = 0; bin < JOB_SIZE_BINS; bin++)
        sum->sizes[bin] += part->sizes[bin];
}

static void add_total(const struct filter *filter, struct call_stats *functions,
                      const struct job_total *total)
{
    enum function_class class = function_get(total->function)->class;
    struct call_stats stats = {.calls = total->calls,
                               .bytes = total->sent_bytes + total->received_bytes,
                               .time_ns = (int64_t)total->time_ns};

    if (total->function >= FN_LIMIT || class == CLASS_INIT || class == CLASS_FINALIZE ||
        !filter_has_rank(filter, total->rank) || !filter_has_function(filter, total->function))
        return;
    functions[total->function].max_ns = 0;
    if (carries_data(total->function))
        memcpy(stats.sizes, total->sizes, sizeof stats.sizes);
    add_stats(&functions[total->function], &stats);
}

/* Without times, the calls decide. */
#define BY_TIME(name, type, tie)                                                                             \
    static int name(const void *left, const void *right)                                                     \
    {                                                                                                        \
        const type *a = left, *b = right;                                                                    \
        int order = ORDER(b->stats.time_ns, a->stats.time_ns);                                               \
        order = order ? order : ORDER(b->stats.calls, a->stats.calls);                                       \
        return order ? order : ORDER(a->tie, b->tie);                                                        \
    }
BY_TIME(function_order, struct function_result, function)
BY_TIME(comm_order, struct comm_result, comm)
BY_TIME(site_order, struct site_result, site)

void profile_finish(struct profile *profile)
{
    struct results *results = profile->results;
    struct call_stats *functions = alloc_zeroed(FN_LIMIT, sizeof *functions);
    size_t known = 0;

    for (size_t i = 0; i < results->sites.count; i++) {
        add_stats(&functions[results->sites.at[i].function], &results->sites.at[i].stats);
        if (results->sites.at[i].site)
            results->sites.at[known++] = results->sites.at[i];
    }
    results->sites.count = known;
    /* Only the calls that were in progress at the end have events. */
    if (results->job->flags & JOB_SUMMARY_ONLY)
        results->sites.count = profile->comms.count = 0;
    for (size_t i = 0; i < results->job->totals.count; i++)
        add_total(results->filter, functions, &results->job->totals.at[i]);
    for (unsigned id = 0; id < FN_LIMIT; id++)
        if (functions[id].calls)
            *VEC_PUSH(results->functions) = (struct function_result){(uint16_t)id, functions[id]};
    for (size_t comm = 1; comm < profile->comms.count; comm++)
        if (profile->comms.at[comm].calls)
            *VEC_PUSH(results->comms) = (struct comm_result){(uint32_t)comm, profile->comms.at[comm]};
    TABLE_SORT(results->functions, function_order);
    TABLE_SORT(results->comms, comm_order);
    TABLE_SORT(results->sites, site_order);
    free(functions);
    free(profile->comms.at);
    map_free(&profile->site_places);
    free(profile);
}
