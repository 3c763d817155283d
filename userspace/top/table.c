#include "top/table.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/escape.h"
#include "base/units.h"

struct cell {
    char text[128];
};

static void add_line(struct top_table *table, enum line_style style, char *text)
{
    for (size_t length = strlen(text); length && text[length - 1] == ' ';)
        text[--length] = '\0';
    *VEC_PUSH(table->lines) = (struct top_line){style, text};
}

static struct cell text_at(json_t *object, const char *key, const char *otherwise)
{
    const char *text = json_string_value(json_object_get(object, key));
    struct cell cell;

    escape_terminal(text ? text : otherwise, cell.text, sizeof cell.text);
    return cell;
}

/* kind: # a whole number, % a share, n a rate, b bytes, s seconds. */
static struct cell number_at(json_t *object, const char *key, char kind, const char *otherwise)
{
    double value = top_number(object, key);
    struct cell cell;

    if (!(value >= 0 && value < 1e18))
        snprintf(cell.text, sizeof cell.text, "%s", otherwise);
    else if (kind == '%' || (kind == 'n' && value < 10 && value > 0))
        snprintf(cell.text, sizeof cell.text, "%.1f", value);
    else if (kind == '#')
        snprintf(cell.text, sizeof cell.text, "%.0f", value);
    else
        snprintf(cell.text, sizeof cell.text, "%s",
                 (kind == 'n'   ? units_count((uint64_t)llround(value))
                  : kind == 'b' ? units_bytes(value)
                                : units_duration(value * 1e9))
                     .text);
    return cell;
}

static bool has_several_hosts(json_t *ranks)
{
    for (size_t i = 1; i < json_array_size(ranks); i++)
        if (strcmp(text_at(json_array_get(ranks, i), "host", "").text,
                   text_at(json_array_get(ranks, 0), "host", "").text) != 0)
            return true;
    return false;
}

static void add_ranks(struct top_table *table, json_t *ranks)
{
    /* The call comes late, so that a long name pushes no number off the screen. */
    static const char format[] = "%5s %7s %5s%s %9s %9s %9s %8s %5s %-14s %s";
    bool hosts = has_several_hosts(ranks), unheard = false, partial = false;

    add_line(table, LINE_HEADING,
             alloc_printf(format, "RANK", "PID", "MPI%", " ", "CALLS/s", "SENT/s", "RECV/s", "AGE", "PEER",
                          "CALL", hosts ? "HOST" : ""));
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        json_t *rank = json_array_get(ranks, i);
        bool timed = !isnan(top_number(rank, "mpi_percent")),
             more = json_is_true(json_object_get(rank, "partial"));
        unheard |= !timed && top_number(rank, "calls_per_s") == 0;
        partial |= more;
        add_line(table, LINE_PLAIN,
                 alloc_printf(
                     format, number_at(rank, "rank", '#', "?").text, number_at(rank, "pid", '#', "?").text,
                     number_at(rank, "mpi_percent", '%', "?").text, more ? "+" : " ",
                     number_at(rank, "calls_per_s", 'n', "?").text,
                     number_at(rank, "sent_per_s", 'b', "?").text,
                     number_at(rank, "received_per_s", 'b', "?").text, number_at(rank, "age_s", 's', "").text,
                     number_at(rank, "peer", '#', "").text, text_at(rank, "call", timed ? "-" : "?").text,
                     hosts ? text_at(rank, "host", "?").text : ""));
    }
    if (unheard)
        add_line(table, LINE_PLAIN,
                 alloc_string("?: no call since top began; 'mpitrace-bpf stuck' shows an older one"));
    if (partial)
        add_line(table, LINE_PLAIN,
                 alloc_string("+: at least; some polls, or a call from before top began, were not seen"));
}

/* Side by side, within 80 columns. */
static void add_busiest(struct top_table *table, json_t *functions, json_t *pairs, size_t most)
{
    static const char format[] = "%-18.18s %8s %9s %10s %11s %8s %10s";

    if (json_array_size(functions) || json_array_size(pairs))
        add_line(table, LINE_HEADING,
                 alloc_printf(format, "FUNCTION", "TIME", "CALLS/s", "BYTES/s", "PAIR", "MSGS/s", "BYTES/s"));
    for (size_t i = 0; i < most && (i < json_array_size(functions) || i < json_array_size(pairs)); i++) {
        json_t *function = json_array_get(functions, i), *pair = json_array_get(pairs, i);
        char *ends = alloc_printf("%s%s%s", number_at(pair, "src", '#', "").text, pair ? "->" : "",
                                  number_at(pair, "dst", '#', "").text);
        add_line(table, LINE_PLAIN,
                 alloc_printf(format, text_at(function, "name", "").text,
                              number_at(function, "time_s", 's', "").text,
                              number_at(function, "calls_per_s", 'n', "").text,
                              number_at(function, "bytes_per_s", 'b', "").text, ends,
                              number_at(pair, "messages_per_s", 'n', "").text,
                              number_at(pair, "bytes_per_s", 'b', "").text));
        free(ends);
    }
}

void top_table_fill(struct top_table *table, json_t *frame, size_t busiest)
{
    json_t *jobs = json_object_get(frame, "jobs"), *silent = json_object_get(frame, "silent_hosts");
    char first[128];

    escape_terminal(json_string_value(json_array_get(silent, 0)) ?: "?", first, sizeof first);
    if (json_array_size(silent) == 1)
        add_line(table, LINE_TITLE, alloc_printf("No word from %s.", first));
    else if (json_array_size(silent))
        add_line(table, LINE_TITLE,
                 alloc_printf("No word from %s and %zu more.", first, json_array_size(silent) - 1));
    if (!json_array_size(jobs))
        add_line(table, LINE_PLAIN, alloc_string("Waiting for an MPI job."));
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        json_t *job = json_array_get(jobs, i), *ranks = json_object_get(job, "ranks");
        if (i)
            add_line(table, LINE_PLAIN, alloc_string(""));
        add_line(table, LINE_TITLE,
                 alloc_printf("%s: %zu of %s ranks, %s", text_at(job, "name", "?").text,
                              json_array_size(ranks), number_at(job, "world_size", '#', "?").text,
                              text_at(job, "library", "MPI").text));
        add_busiest(table, json_object_get(job, "functions"), json_object_get(job, "pairs"), busiest);
        add_ranks(table, ranks);
    }
}

void top_table_free(struct top_table *table)
{
    VEC_EACH (line, table->lines)
        free(line->text);
    VEC_FREE(table->lines);
}
