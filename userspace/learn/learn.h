/*
 * Learns where a build of an MPI library keeps things, by running it alone in a puppet: it makes objects with
 * unusual values and searches for them, or changes a word and sees whether a getter follows.
 */
#pragma once

#include "bpf/layout.h"
#include "target/survey.h"

#define LEARN_MAX_FREE_POINTS 2

struct learned {
    struct layout layout;
    char version[96];
    uint32_t started;  /* MPI_Init worked */
    uint32_t finished; /* no more will come */

    /* Open MPI: the functions that free a send and a receive request, in the module that holds them. */
    char free_module[64];
    uint64_t free_module_hash[2];
    uint32_t free_count;
    struct survey_point free_points[LEARN_MAX_FREE_POINTS];
};

/*
 * The helper task. Its files are the library and the program. It is sent the library's path and then
 * environment variables, each with a NUL; it answers with a struct learned after every lesson, so that a
 * crash keeps the earlier ones.
 */
int learn_task(void);
