#include "export/perfetto.h"

#include "analysis/counters.h"
#include "analysis/names.h"
#include "event/flag_notes.h"
#include "export/packets.h"
#include "export/packing.h"
#include "export/relations.h"
#include "export/whole_calls.h"

/* In their order below a rank. Each is the category of its slices, too. */
enum row {
    ROW_FRAMES,
    ROW_ZONES,
    ROW_CALLS,
    ROW_LOCKS,
    ROW_SAMPLES,
    ROW_REQUESTS,
    ROW_MARKS,
    ROW_GAPS,
    ROW_COUNTER,
    ROW_RANK,
    ROW_HOST
};

static const char *const categories[] = {"frame", "zone", "mpi", "lock", "sample", "request", "mark", "gap"};

/* The tracks of one name. Perfetto's viewer draws them as one. */
struct family {
    struct packing packing;
    VEC(uint64_t) tracks;
    int64_t frame_begin_ns, frames;
};

struct exporter {
    const struct job *job;
    const struct filter *filter;
    struct packets packets;
    struct relations relations;
    struct map families;
    struct name_text *lines, *symbols; /* by site, when first needed */
};

/* which is a thread, or the name of a frame or counter. */
static struct family *family_of(struct exporter *self, enum row row, uint32_t rank, uint32_t which)
{
    uint64_t key = (uint64_t)row << 56 | (uint64_t)rank << 32 | which;
    struct family *family = map_get_pointer(&self->families, key);

    if (!family)
        map_put_pointer(&self->families, key, family = alloc_zeroed(1, sizeof *family));
    return family;
}

static uint64_t rank_track(struct exporter *self, int32_t rank)
{
    uint32_t host = self->job->ranks.at[rank].host;
    struct family *hosts = family_of(self, ROW_HOST, 0, host),
                  *own = family_of(self, ROW_RANK, (uint32_t)rank, 0);
    char name[32];

    if (!hosts->tracks.count)
        *VEC_PUSH(hosts->tracks) = packets_track(&self->packets, PROCESS_TRACK, 0,
                                                 self->job->hosts.at[host].name ?: "unknown host", (int)host);
    if (!own->tracks.count) {
        snprintf(name, sizeof name, "rank %d", rank);
        *VEC_PUSH(own->tracks) = packets_track(&self->packets, PLAIN_TRACK, hosts->tracks.at[0], name, rank);
    }
    return own->tracks.at[0];
}

/* Each holds the rank, as older viewers do not show which track is below which. */
static char *track_name(const struct job *job, enum row row, int32_t rank, uint32_t which)
{
    if (row == ROW_COUNTER)
        return alloc_printf("rank %d %s", rank, counter_name(job, which));
    if (row == ROW_FRAMES)
        return alloc_printf("rank %d iterations of %s", rank, job->names.at[which].text ?: "?");
    const struct job_thread *thread = &job->threads.at[which];
    char *what = row == ROW_CALLS ? alloc_printf("rank %d MPI", rank)
                                  : alloc_printf("rank %d %ss", rank, categories[row]);
    char *name =
        which ? alloc_printf("%s, %s %d", what, thread->name ?: "thread", thread->tid) : alloc_string(what);

    free(what);
    return name;
}

static uint64_t track_of(struct exporter *self, enum row row, int32_t rank, uint32_t which, size_t lane)
{
    struct family *family = family_of(self, row, (uint32_t)rank, which);

    if (lane == family->tracks.count) {
        char *name = track_name(self->job, row, rank, which);
        enum packet_track_type type = row != ROW_COUNTER                   ? PLAIN_TRACK
                                      : counter_is_bytes(self->job, which) ? BYTES_TRACK
                                                                           : COUNT_TRACK;
        *VEC_PUSH(family->tracks) =
            packets_track(&self->packets, type, rank_track(self, rank), name, (int)row);
        free(name);
    }
    return family->tracks.at[lane];
}

/* Perfetto drops times below 0. */
static void put(struct exporter *self, enum packet_type type, uint64_t track, int64_t time_ns)
{
    int64_t base = self->relations.earliest_ns;

    packets_event(&self->packets, type, track, time_ns > base ? (uint64_t)time_ns - (uint64_t)base : 0);
}

static int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static uint64_t free_track(struct exporter *self, enum row row, int32_t rank, uint32_t which,
                           int64_t begin_ns, int64_t end_ns)
{
    return track_of(self, row, rank, which,
                    packing_take(&family_of(self, row, (uint32_t)rank, which)->packing, begin_ns, end_ns));
}

static void put_slice(struct exporter *self, enum row row, const struct mpitrace_event *event, uint32_t which,
                      const char *name, int64_t end_ns)
{
    end_ns = later(event->enter_ns, end_ns);
    /* Zones lie inside each other, as Perfetto wants. */
    uint64_t track = row == ROW_ZONES ? track_of(self, row, event->rank, which, 0)
                                      : free_track(self, row, event->rank, which, event->enter_ns, end_ns);

    packets_name(&self->packets, categories[row], name);
    put(self, PACKET_BEGIN, track, event->enter_ns);
    put(self, PACKET_END, track, end_ns);
}

static const char *symbol_of(struct exporter *self, uint32_t site)
{
    if (!self->symbols[site].text[0])
        self->symbols[site] = name_of_symbol(self->job, site);
    return self->symbols[site].text;
}

static void add_stack(struct exporter *self, uint32_t stack)
{
    char text[4096] = "";
    size_t used = 0;

    for (; stack && used < sizeof text; stack = self->job->stacks.at[stack].caller)
        used += (size_t)snprintf(text + used, sizeof text - used, "%s%s", used ? " < " : "",
                                 symbol_of(self, self->job->stacks.at[stack].site));
    if (used)
        packets_text(&self->packets, "stack", text);
}

static void add_notes(struct exporter *self, uint32_t flags)
{
    char text[512];
    size_t used = 0;

    for (size_t i = 0; i < COUNT_OF(flag_notes) && flags && used < sizeof text; i++)
        if (flags & flag_notes[i].flag)
            used += (size_t)snprintf(text + used, sizeof text - used, "%s%s", used ? "; " : "",
                                     flag_notes[i].text);
    if (used)
        packets_text(&self->packets, "note", text);
}

static void add_message(struct exporter *self, const struct mpitrace_event *event, size_t part)
{
    bool sends = event->role == MPITRACE_SEND, receives = event->role == MPITRACE_RECV;
    bool open = receives && event->flags & (MPITRACE_PENDING | MPITRACE_UNSEEN);
    const struct {
        const char *key;
        int64_t value; /* negative for none */
    } arguments[] = {
        {"src", event->gsrc},
        {"dst", event->gdst},
        {"tag", sends || receives ? event->tag : -1},
        {"sent_bytes", sends || event->send.bytes > 0 ? event->send.bytes : -1},
        {"received_bytes", !open && (receives || event->recv.bytes > 0) ? event->recv.bytes : -1},
    };

    for (size_t i = 0; i < COUNT_OF(arguments); i++) {
        char key[48];
        if (part)
            snprintf(key, sizeof key, "%s_%zu", arguments[i].key, part);
        if (arguments[i].value >= 0)
            packets_number(&self->packets, part ? key : arguments[i].key, arguments[i].value);
    }
}

static void add_call(struct exporter *self, const struct mpitrace_event *event)
{
    if (event->id != MPITRACE_NO_ID)
        packets_number(&self->packets, "id", (int64_t)event->id);
    if (event->comm)
        packets_text(&self->packets, "comm", name_of_comm(self->job, event->comm).text);
    if (event->site) {
        if (!self->lines[event->site].text[0])
            self->lines[event->site] = name_of_site(self->job, event->site);
        packets_text(&self->packets, "source", self->lines[event->site].text);
    }
    add_notes(self, event->flags);
    add_message(self, event, 0);
}

static void put_call(void *context, const struct whole_call *call)
{
    struct exporter *self = context;
    const struct mpitrace_event *first = call->parts.at;
    int64_t exit_ns = later(first->enter_ns, first->exit_ns);
    uint64_t track = free_track(self, ROW_CALLS, first->rank, first->thread, first->enter_ns, exit_ns);
    size_t count;
    const struct relation *relations = relations_of(&self->relations, first->rank, first->id, &count),
                          *wait = NULL;

    packets_name(&self->packets, categories[ROW_CALLS], function_get(first->function)->name);
    add_call(self, first);
    for (size_t part = 1; part < call->parts.count; part++)
        add_message(self, &call->parts.at[part], part);
    for (size_t i = 0; i < count; i++) {
        if (relations[i].type == RELATION_SENDS)
            packets_flow(&self->packets, relations[i].value, false);
        else if (relations[i].type == RELATION_WAITS && (!wait || relations[i].value > wait->value))
            wait = &relations[i];
    }
    if (wait) {
        packets_number(&self->packets, "wait_ns", (int64_t)wait->value);
        packets_number(&self->packets, "waited_for", wait->peer);
        packets_text(&self->packets, "wait_kind", wait_kind_name(wait->wait_kind, false));
    }
    put(self, PACKET_BEGIN, track, first->enter_ns);
    /* A flow runs forward in time, and a receive may begin before its send. It ends after it. */
    for (size_t i = 0; i < count; i++)
        if (relations[i].type == RELATION_RECEIVES || relations[i].type == RELATION_RECEIVES_EARLY)
            packets_flow(&self->packets, relations[i].value, relations[i].type == RELATION_RECEIVES);
    put(self, PACKET_END, track, exit_ns);
    if (first->function == FN_Pcontrol) {
        char name[40];
        snprintf(name, sizeof name, "mark %lld", (long long)first->value);
        packets_name(&self->packets, categories[ROW_MARKS], name);
        put(self, PACKET_INSTANT, track_of(self, ROW_MARKS, first->rank, 0, 0), first->enter_ns);
    }
}

static void put_counter(void *context, const struct counter_value *value)
{
    struct exporter *self = context;

    packets_value(&self->packets, value->value);
    put(self, PACKET_COUNTER, track_of(self, ROW_COUNTER, value->rank, value->counter, 0), value->time_ns);
}

/* An iteration ends where the next begins. */
static void put_frame(struct exporter *self, const struct mpitrace_event *event)
{
    struct family *family = family_of(self, ROW_FRAMES, (uint32_t)event->rank, event->name);
    struct mpitrace_event before = {.rank = event->rank, .enter_ns = family->frame_begin_ns};

    if (family->frames && filter_has_rank(self->filter, event->rank) &&
        filter_overlaps(self->filter, before.enter_ns, before.enter_ns)) {
        packets_number(&self->packets, "iteration", family->frames - 1);
        put_slice(self, ROW_FRAMES, &before, event->name, "iteration", event->enter_ns);
    }
    family->frame_begin_ns = event->enter_ns;
    family->frames++;
}

static void put_other(struct exporter *self, const struct mpitrace_event *event)
{
    char name[80];

    switch (event->kind) {
    case MPITRACE_DONE:
        snprintf(name, sizeof name, "%s request", function_get(event->function)->name + strlen("MPI_"));
        add_call(self, event);
        put_slice(self, ROW_REQUESTS, event, 0, name, event->done_ns);
        break;
    case MPITRACE_GAP:
        if (event->name == MPITRACE_GAP_LOST)
            packets_number(&self->packets, "rows", event->value);
        put_slice(self, ROW_GAPS, event, 0,
                  event->name == MPITRACE_GAP_LOST    ? "calls lost"
                  : event->name == MPITRACE_GAP_MUTED ? "polls muted"
                                                      : "not traced",
                  event->exit_ns);
        break;
    case MPITRACE_ZONE:
        add_notes(self, event->flags);
        put_slice(self, ROW_ZONES, event, event->thread, self->job->names.at[event->name].text ?: "zone",
                  event->exit_ns);
        break;
    case MPITRACE_LOCK:
        snprintf(name, sizeof name, "%#llx", (unsigned long long)event->handle);
        packets_text(&self->packets, "mutex", name);
        add_stack(self, event->stack);
        put_slice(self, ROW_LOCKS, event, event->thread, "mutex wait", event->exit_ns);
        break;
    case MPITRACE_SAMPLE:
        packets_name(&self->packets, categories[ROW_SAMPLES],
                     symbol_of(self, self->job->stacks.at[event->stack].site));
        add_stack(self, event->stack);
        put(self, PACKET_INSTANT, track_of(self, ROW_SAMPLES, event->rank, event->thread, 0),
            event->enter_ns);
        break;
    default:
        break;
    }
}

void export_perfetto(struct input *input, FILE *out)
{
    const struct job *job = input_job(input);
    struct exporter self = {job, input_filter(input), .packets.out = out,
                            .lines = alloc_zeroed(job->sites.count, sizeof *self.lines),
                            .symbols = alloc_zeroed(job->sites.count, sizeof *self.symbols)};
    struct whole_calls *calls = whole_calls_new(job, put_call, &self);
    struct counters *counters = counters_new(job, self.filter, put_counter, &self);

    relations_find(&self.relations, input);
    input_rewind(input);
    for (const struct mpitrace_event *event; !ferror_unlocked(out) && (event = input_next(input));) {
        counters_event(counters, event);
        if (event->kind == MPITRACE_FRAME)
            put_frame(&self, event);
        if (filter_passes(self.filter, event)) {
            whole_calls_event(calls, event);
            put_other(&self, event);
        }
    }
    whole_calls_finish(calls);
    counters_finish(counters);
    MAP_EACH (slot, &self.families) {
        struct family *family = map_get_pointer(&self.families, slot->key);
        free(family->packing.rows.at);
        free(family->tracks.at);
        free(family);
    }
    map_free(&self.families);
    relations_free(&self.relations);
    packets_free(&self.packets);
    free(self.lines);
    free(self.symbols);
}
