#include "export/csv.h"

#include <inttypes.h>

#include "analysis/names.h"
#include "base/escape.h"
#include "report/report.h"

const char *const csv_table_names[CSV_TABLES] = {"calls", "messages", "pairs"};

static const char *const headers[CSV_TABLES] = {
    "rank,id,part,thread,function,start_s,call_s,elapsed_s,comm,tag,src,dst,sent_bytes,received_bytes,flags,"
    "symbol,file,line",
    "src,dst,tag,comm,bytes,send_s,post_s,done_s,send_id,recv_id,send_function,recv_function,send_site,"
    "recv_site,by_time",
    "src,dst,src_host,dst_host,count,bytes,min_bytes,max_bytes,first_s,last_s,late_sender_s,latency_s,"
    "bandwidth_gbps",
};

struct csv {
    const struct job *job;
    FILE *const *out;
    struct map open; /* pending calls, whose rows wait for their DONE */
};

/* Each of these writes a cell and its comma. What is unknown stays empty. */
static void put_integer(FILE *out, int64_t value)
{
    char digits[24], *at = digits + sizeof digits;

    *--at = ',';
    for (bool more = value >= 0; more; more = (value /= 10) != 0)
        *--at = (char)('0' + value % 10);
    fwrite_unlocked(at, 1, (size_t)(digits + sizeof digits - at), out);
}

static void put_seconds(FILE *out, int64_t ns, bool known)
{
    char digits[32], *at = digits + sizeof digits;
    uint64_t rest = ns < 0 ? -(uint64_t)ns : (uint64_t)ns;

    *--at = ',';
    for (int place = 0; known && (rest || place <= 9); place++, rest /= 10) {
        if (place == 9)
            *--at = '.';
        *--at = (char)('0' + rest % 10);
    }
    if (known && ns < 0)
        *--at = '-';
    fwrite_unlocked(at, 1, (size_t)(digits + sizeof digits - at), out);
}

/* A spreadsheet runs a cell that starts with one of = + - @, even in quotes; an apostrophe keeps it text. */
static void put_text(FILE *out, const char *text)
{
    char safe[4096];

    if (text && *text) {
        const char *at = escape_terminal(text, safe, sizeof safe), *first = at + strspn(at, " ");
        fputs_unlocked(*first && strchr("=+-@", *first) ? "\"'" : "\"", out);
        for (size_t length; *at; at += length + (at[length] != 0)) {
            length = strcspn(at, "\"");
            fwrite_unlocked(at, 1, length, out);
            if (at[length])
                fputs_unlocked("\"\"", out);
        }
        fputc_unlocked('"', out);
    }
    fputc_unlocked(',', out);
}

static void put_function(FILE *out, uint16_t function)
{
    fputs_unlocked(function_get(function)->name, out);
    fputc_unlocked(',', out);
}

static void put_flags(FILE *out, uint32_t flags)
{
    static const struct {
        uint32_t flag;
        const char *name;
    } names[] = {{MPITRACE_UNSEEN, "unseen"},
                 {MPITRACE_LEAKED, "leaked"},
                 {MPITRACE_RELEASED, "released"},
                 {MPITRACE_BOUNDED, "bounded"},
                 {MPITRACE_IN_PROGRESS, "in_progress"},
                 {MPITRACE_FAILED, "failed"},
                 {MPITRACE_CANCELLED, "cancelled"},
                 {MPITRACE_INFERRED, "inferred"},
                 {MPITRACE_UNRESOLVED, "unresolved"},
                 {MPITRACE_ANY_SOURCE, "any_source"},
                 {MPITRACE_ANY_TAG, "any_tag"},
                 {MPITRACE_UNTIMED, "untimed"},
                 {MPITRACE_ROOT, "root"}};
    const char *separator = "";

    for (size_t i = 0; flags && i < COUNT_OF(names); i++) {
        if (flags & names[i].flag) {
            fprintf(out, "%s%s", separator, names[i].name);
            separator = " ";
        }
    }
    fputc_unlocked(',', out);
}

static void put_call(const struct csv *csv, const struct mpitrace_event *event)
{
    const struct job *job = csv->job;
    const struct job_site *site = &job->sites.at[event->site];
    FILE *out = csv->out[CSV_CALLS];
    int64_t end_ns = event->kind == MPITRACE_DONE ? event->done_ns : event->exit_ns;

    put_integer(out, event->rank);
    put_integer(out, (int64_t)event->id);
    put_integer(out, event->part);
    put_integer(out, event->thread ? job->threads.at[event->thread].tid : -1);
    put_function(out, event->function);
    put_seconds(out, event->enter_ns - job->origin_ns, true);
    /* Sums over a column must count a call with several rows once. */
    put_seconds(out, event->exit_ns - event->enter_ns, !event->part && !(event->flags & MPITRACE_UNTIMED));
    put_seconds(out, end_ns - event->enter_ns,
                !(event->flags & (MPITRACE_UNSEEN | MPITRACE_UNTIMED | MPITRACE_IN_PROGRESS)));
    put_text(out, event->comm ? name_of_comm(job, event->comm).text : NULL);
    put_integer(out, event->tag);
    put_integer(out, event->gsrc);
    put_integer(out, event->gdst);
    put_integer(out, event->send.bytes);
    put_integer(out, event->recv.bytes);
    put_flags(out, event->flags);
    put_text(out, site->symbol);
    put_text(out, site->file);
    if (site->line > 0)
        fprintf(out, "%d", site->line);
    fputc_unlocked('\n', out);
}

static void on_event(void *context, const struct mpitrace_event *event)
{
    struct csv *csv = context;

    if (event->kind > MPITRACE_DONE || event->id == MPITRACE_NO_ID)
        return;
    uint64_t key = map_mix(map_mix((uint32_t)event->rank, event->id), event->part);
    if (event->kind == MPITRACE_DONE || event->flags & MPITRACE_PENDING) {
        free(map_get_pointer(&csv->open, key));
        map_remove(&csv->open, key);
    }
    if (event->kind == MPITRACE_CALL && event->flags & MPITRACE_PENDING)
        map_put_pointer(&csv->open, key, alloc_copy(event, sizeof *event));
    else
        put_call(csv, event);
}

static void on_message(void *context, const struct message *message)
{
    const struct csv *csv = context;
    const struct job *job = csv->job;
    FILE *out = csv->out[CSV_MESSAGES];

    put_integer(out, message->send.rank);
    put_integer(out, message->recv.rank);
    put_integer(out, message->tag);
    put_text(out, message->comm ? name_of_comm(job, message->comm).text : NULL);
    put_integer(out, message->bytes);
    put_seconds(out, message->send.enter_ns - job->origin_ns, true);
    put_seconds(out, message->recv.enter_ns - job->origin_ns, true);
    put_seconds(out, message->done_ns - job->origin_ns, !message->unseen);
    put_integer(out, (int64_t)message->send.id);
    put_integer(out, (int64_t)message->recv.id);
    put_function(out, message->send.function);
    put_function(out, message->recv.function);
    put_text(out, message->send.site ? name_of_line(job, message->send.site).text : NULL);
    put_text(out, message->recv.site ? name_of_line(job, message->recv.site).text : NULL);
    fputs_unlocked(message->by_time ? "1\n" : "0\n", out);
}

static void put_pair(FILE *out, const struct results *results, const struct pair_result *pair)
{
    const struct job *job = results->job;
    const struct job_pair *traffic = &pair->traffic;

    put_integer(out, traffic->src);
    put_integer(out, traffic->dst);
    put_text(out, job_host_of(job, traffic->src));
    put_text(out, job_host_of(job, traffic->dst));
    fprintf(out, "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",", traffic->count, traffic->bytes,
            traffic->min_bytes, traffic->max_bytes);
    put_seconds(out, traffic->first_ns - job->origin_ns, true);
    put_seconds(out, traffic->last_ns - job->origin_ns, true);
    put_seconds(out, pair->wait_ns, results->has_waits);
    put_seconds(out, pair->latency_ns, pair->latency_ns);
    if (pair->gbps > 0)
        fprintf(out, "%.6f", pair->gbps);
    fputc_unlocked('\n', out);
}

void export_csv(struct input *input, FILE *const out[CSV_TABLES])
{
    struct csv csv = {.job = input_job(input), .out = out};
    struct analysis_options options = {.profile_only = !out[CSV_MESSAGES] && !out[CSV_PAIRS],
                                       .event = out[CSV_CALLS] ? on_event : NULL,
                                       .message = out[CSV_MESSAGES] ? on_message : NULL,
                                       .context = &csv};

    for (int table = 0; table < CSV_TABLES; table++)
        if (out[table])
            fprintf(out[table], "%s\n", headers[table]);
    struct results *results = report_analyze(input, &options);
    MAP_EACH (slot, &csv.open) {
        struct mpitrace_event *event = map_get_pointer(&csv.open, slot->key);
        event->flags |= MPITRACE_UNSEEN;
        put_call(&csv, event);
        free(event);
    }
    VEC_EACH (pair, results->pairs)
        if (out[CSV_PAIRS])
            put_pair(out[CSV_PAIRS], results, pair);
    map_free(&csv.open);
    results_free(results);
}
