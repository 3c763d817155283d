/* Snapshots, as helpers and other hosts send them: read, joined, judged and printed. */
#include "stuck/print.h"
#include "stuck/traced.h"

#define MAX_WORLD 256 /* larger jobs are only slower */

static bool is_small(const struct snapshot *snapshot)
{
    VEC_EACH (rank, snapshot->ranks)
        VEC_EACH (comm, rank->comms)
            VEC_EACH (range, comm->members.ranges)
                if (range->last > MAX_WORLD)
                    return false;
    return snapshot->world_size <= MAX_WORLD;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *in = size ? fmemopen((void *)data, size, "r") : NULL, *out = fopen("/dev/null", "w");
    struct snapshots snapshots = {0};

    if (in) {
        snapshots_read(&snapshots, in);
        fclose(in);
    }
    VEC_EACH (snapshot, snapshots.jobs) {
        if (!is_small(snapshot))
            continue;
        if (snapshot->ranks.count > 1)
            traced_overlay(&snapshot->ranks.at[0], &snapshot->ranks.at[1], 0);
        stuck_print(out, snapshot);
        stuck_print_json(out, snapshot);
    }
    snapshots_free(&snapshots);
    fclose(out);
    return 0;
}
