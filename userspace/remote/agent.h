/*
 * `mpitrace-bpf agent`: what ssh or srun starts on each host. It talks to the leader on its standard input
 * and output, and stops its worker when the leader is gone or silent.
 */
#pragma once

/* dispatch runs a command line in the worker. Returns the exit status. */
int agent_run(int (*dispatch)(int argc, char **argv));
