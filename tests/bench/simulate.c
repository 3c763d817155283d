/* Writes the recordings of a simulated job whose hosts' clocks are off by seconds and by 100 ppm. */
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"
#include "tests/unit/cluster.h"

int main(int argc, char **argv)
{
    int64_t numbers[3];
    bool usable = argc == 5 || argc == 6;

    for (int i = 0; usable && i < 3; i++)
        usable = units_parse_integer(argv[2 + i], 1, 100000, &numbers[i]);
    if (!usable) {
        fputs("usage: simulate FOLDER HOSTS RANKS_PER_HOST STEPS [JOB]\n", stderr);
        return 2;
    }
    struct cluster cluster = {.hosts = (int)numbers[0],
                              .ranks_per_host = (int)numbers[1],
                              .steps = (int)numbers[2],
                              .step_ns = 100 * NS_PER_MS,
                              .key = argv[5],
                              .skew_ns = 5 * NS_PER_S,
                              .drift = 100e-6};
    for (int host = 0; host < cluster.hosts; host++)
        free(cluster_record(&cluster, host, argv[1]));
    return 0;
}
