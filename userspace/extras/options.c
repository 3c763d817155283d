#include "extras/options.h"

#include <string.h>

#include "base/units.h"
#include "extras/extras.h"

/* Not round, so that samples do not keep step with a timer in the program. */
#define DEFAULT_HZ 99
#define MAX_HZ 10000

enum {
    OPTION_SAMPLE = 0x800,
    OPTION_ZONE,
    OPTION_FRAME,
    OPTION_LOCKS,
    OPTION_ALLOCS
};

static struct extras_options options;

static void add_pattern(struct argp_state *state, const char *option, const char *text, uint64_t *set)
{
    struct wishes *wishes = &options.wishes;

    if (!*text || strlen(text) >= PLAN_NAME_BYTES) {
        argp_error(state, "%s needs a function's name or a glob, of 1 to %d bytes", option,
                   PLAN_NAME_BYTES - 1);
    } else if (wishes->pattern_count == PLAN_MAX_PATTERNS) {
        argp_error(state,
                   "at most %d of --zone and --frame can be given; a glob such as 'solve_*' names many",
                   PLAN_MAX_PATTERNS);
    } else {
        *set |= 1ULL << wishes->pattern_count;
        memcpy(wishes->patterns[wishes->pattern_count++], text, strlen(text) + 1);
    }
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    switch (key) {
    case OPTION_SAMPLE:
        options.sample_hz = DEFAULT_HZ;
        if (text && !units_parse_integer(text, 1, MAX_HZ, &options.sample_hz))
            argp_error(state, "--sample takes a whole number of samples a second, from 1 to %d", MAX_HZ);
        return 0;
    case OPTION_ZONE:
        add_pattern(state, "--zone", text, &options.wishes.zones);
        return 0;
    case OPTION_FRAME:
        add_pattern(state, "--frame", text, &options.wishes.frames);
        return 0;
    case OPTION_LOCKS:
        options.wishes.locks = true;
        return 0;
    case OPTION_ALLOCS:
        options.wishes.allocs = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option option_table[] = {
    {NULL, 0, NULL, 0, "Between MPI calls:", 0},
    {"sample", OPTION_SAMPLE, "HZ", OPTION_ARG_OPTIONAL,
     "Record each thread's call stack HZ times per second of CPU time (default 99)", 0},
    {"zone", OPTION_ZONE, "SYMBOL", 0,
     "Time each call of a function, as in --zone PairLJCut::compute or --zone 'solve_*'. Repeatable. Costs "
     "some microseconds a call",
     0},
    {"frame", OPTION_FRAME, "SYMBOL", 0, "Mark an iteration at each call of a function", 0},
    {"locks", OPTION_LOCKS, NULL, 0,
     "Record waits for pthread mutexes, with call stacks. Costs some microseconds a wait, and nothing for a "
     "mutex that is free",
     0},
    {"allocs", OPTION_ALLOCS, NULL, 0,
     "Record heap allocations with call stacks, and their frees. Costs some microseconds for each", 0},
    {0}};

const struct argp extras_argp = {.options = option_table, .parser = parse};

bool extras_are_on(void)
{
    return options.sample_hz || wishes_need_probes(&options.wishes);
}

const struct extras_options *extras_options(void)
{
    return &options;
}
