/* mpitrace-bpf agent: what --hosts and --slurm-job start on each host. */
#include <argp.h>

#include "cmd/commands.h"
#include "remote/agent.h"

int cmd_agent(int argc, char **argv)
{
    static const struct argp parser = {
        .doc = "The part of attach, run, top and stuck that ssh or srun starts on each host. It takes its "
               "orders "
               "on standard input, and ends when that does. You need it only in a rule for sudo.\vExamples:\n"
               "  alice ALL=(root) NOPASSWD: /usr/local/bin/mpitrace-bpf agent"};

    argp_parse(&parser, argc, argv, 0, NULL, NULL);
    return agent_run(commands_dispatch);
}
