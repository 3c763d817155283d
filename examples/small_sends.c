/*
 * An analyzer of your own: which ranks send many small messages? It also follows a job that is still traced.
 *
 *     cc small_sends.c -o small_sends $(pkg-config --cflags --libs mpitrace)
 *     ./small_sends 1024 trace
 */
#include <inttypes.h>
#include <mpitrace.h>
#include <stdio.h>
#include <stdlib.h>

#define IDLE_MS 60000

struct counts {
    uint64_t *of_rank;
    int32_t ranks;
};

static bool keep_small_sends(void *limit, struct mpitrace_event *event)
{
    return event->kind == MPITRACE_CALL && event->role == MPITRACE_SEND && event->send.bytes >= 0 &&
           event->send.bytes < *(long *)limit;
}

static void count(void *context, const struct mpitrace_event *event)
{
    struct counts *counts = context;

    /* A growing recording can gain ranks. */
    while (counts->ranks <= event->rank) {
        uint64_t *more = realloc(counts->of_rank, (counts->ranks + 1) * sizeof *more);
        if (!more)
            abort();
        counts->of_rank = more;
        counts->of_rank[counts->ranks++] = 0;
    }
    counts->of_rank[event->rank]++;
}

int main(int argc, char **argv)
{
    long limit = argc > 2 ? strtol(argv[1], NULL, 10) : 0;
    struct counts counts = {0};
    char *error;

    if (limit <= 0) {
        fputs("usage: small_sends BYTES INPUT...\n", stderr);
        return 2;
    }
    struct mpitrace *trace = mpitrace_open((const char *const *)argv + 2, (size_t)argc - 2, &error);
    if (!trace) {
        fprintf(stderr, "%s\n", error);
        free(error);
        return 1;
    }
    mpitrace_add_interceptor(trace, keep_small_sends, &limit);
    mpitrace_add_analyzer(trace, count, &counts);
    mpitrace_follow(trace, IDLE_MS);
    for (int32_t rank = 0; rank < counts.ranks; rank++)
        printf("rank %" PRId32 ": %" PRIu64 " sends under %ld bytes\n", rank, counts.of_rank[rank], limit);
    free(counts.of_rank);
    mpitrace_close(trace);
    return 0;
}
