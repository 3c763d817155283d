#include "collect/cost.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "mpi/functions.h"
#include "target/maps.h"

#define CALLS 192
#define NEIGHBOURS 8

int cost_emulated(void);
int cost_stepped(void);
__asm__(".text\n"
        "cost_emulated: push %rbx; xor %eax, %eax; pop %rbx; ret\n"
        "cost_stepped: xor %eax, %eax; ret\n");

static int by_length(const void *left, const void *right)
{
    const int64_t *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

/* Of single calls, since the job and the gate may take the core from us every few microseconds. */
static double time_calls(int (*function)(void))
{
    int64_t took_ns[CALLS];

    for (int i = 0; i < CALLS; i++) {
        int64_t start_ns = clock_now_ns();
        function();
        took_ns[i] = clock_now_ns() - start_ns;
    }
    qsort(took_ns, CALLS, sizeof *took_ns, by_length);
    int64_t lower_quartile_ns = took_ns[CALLS / 4];
    return (double)lower_quartile_ns;
}

struct cost cost_measure(struct capture *capture, pid_t neighbour)
{
    struct cost cost = {0};
    struct channel channel = {0};
    struct process self;
    struct maps maps = {0};

    if (process_open(&self, getpid()))
        return cost;
    const struct mapping *code = maps_read(&maps, &self) ? NULL : maps_find(&maps, (uintptr_t)cost_emulated);
    int file = code ? maps_open(&self, code) : -1;
    if (file >= 0 && !channel_open(&channel, capture, &self, 0)) {
        struct survey_point points[] = {
            {.offset = (uintptr_t)cost_emulated - code->start + code->offset, .function = FN_Send},
            {.offset = (uintptr_t)cost_stepped - code->start + code->offset, .function = FN_Send}};
        channel.slot->mode = 0;
        if (!channel_attach(&channel, PROBES_CALLS, file, points, COUNT_OF(points))) {
            cost.pair_ns = time_calls(cost_emulated);
            cost.stepped_ns = time_calls(cost_stepped) - cost.pair_ns;
        }
        channel.pid = neighbour;
        for (int added = 1; neighbour && !channel_attach(&channel, PROBES_CALLS, file, points, 1); added++)
            if (added == NEIGHBOURS) {
                cost.neighbour_ns = fmax(time_calls(cost_emulated) - cost.pair_ns, 0) / NEIGHBOURS;
                break;
            }
    }
    channel_close(&channel);
    io_close(&file);
    maps_free(&maps);
    process_close(&self);
    return cost;
}
