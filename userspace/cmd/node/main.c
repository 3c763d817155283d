/* mpitrace-bpf: the commands that run on compute nodes, and the way to all others. */
#include "base/alloc.h"
#include "cmd/commands.h"
#include "target/helper.h"

#define HELPER(name, cell, function) int function(void);
#include "cmd/node/helpers.def"
#undef HELPER

int main(int argc, char **argv)
{
    static const struct helper_task tasks[] = {
#define HELPER(name, cell, function) {name, cell, function},
#include "cmd/node/helpers.def"
        {"", CELL_READ, NULL}};

    helper_main(argc, argv, tasks, COUNT_OF(tasks) - 1);
    return commands_dispatch(argc, argv);
}
