/* traffic [SECTION...]: calls nearly every traced function, on an even number of ranks. See expect.h. */
#include "traffic.h"

struct early early;
char out[1 << 20], in[1 << 20];

#if MPI_VERSION >= 4
static void large_counts(void)
{
    large = true;
    point_to_point();
    probes();
    persistent();
    send_and_receive_later();
    collectives();
    persistent_collectives();
    one_sided();
    files();
    large = false;
}
#endif

/* docs/libraries.md has a line for each. */
static const struct {
    const char *name;
    void (*run)(void);
} sections[] = {
    {"point-to-point", point_to_point},
    {"ignored-statuses", ignored_statuses},
    {"probes", probes},
    {"datatypes", datatypes},
    {"completions", completions},
    {"persistent", persistent},
    {"many-requests", many_requests},
    {"collectives", collectives},
    {"communicators", communicators},
    {"one-sided", one_sided},
    {"files", files},
    {"errors", errors},
#ifdef HAVE_MPI_4
    {"isendrecv", send_and_receive_later},
    {"partitioned", partitioned},
    {"persistent-collectives", persistent_collectives},
    {"sessions", sessions},
#endif
#if MPI_VERSION >= 4
    {"large-counts", large_counts},
#endif
#ifdef HAVE_MPI_4_1
    {"mpi-4.1", additions_of_4_1},
#endif
};

/* With no arguments all run. "-NAME" leaves one out. */
static bool chosen(const char *name, char **arguments)
{
    bool all = true;
    for (; *arguments; arguments++) {
        bool without = **arguments == '-';
        if (!strcmp(*arguments + without, name))
            return !without;
        all &= without;
    }
    return all;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    expect_begin();
    REQUIRE(world.size % 2 == 0);
    make_early_objects();
    expect_gate();
    for (size_t i = 0; i < sizeof sections / sizeof *sections; i++) {
        if (!chosen(sections[i].name, argv + 1))
            continue;
        expect_section(sections[i].name);
        sections[i].run();
        BARRIER(&world);
    }
    expect_section("early-objects");
    free_early_objects();
    return MPI_Finalize();
}
