/* mpitrace-bpf-tool: the commands that read a trace. They need no privilege. */
#include "cmd/commands.h"

int main(int argc, char **argv)
{
    return commands_dispatch(argc, argv);
}
