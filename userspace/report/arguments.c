#include "report/arguments.h"

#include "base/units.h"

#define DEFAULT_ROWS 8

enum {
    OPTION_JSON = 0x680,
    OPTION_TOP
};

static const struct argp_option options[] = {
    {"json", OPTION_JSON, NULL, 0, "Print everything as JSON", 0},
    {"top", OPTION_TOP, "N", 0, "Rows in each table (default 8; 0 for all)", 0},
    {0},
};

static error_t parse(int key, char *text, struct argp_state *state)
{
    struct report_arguments *arguments = state->input;
    int64_t rows = 0;

    if (key == ARGP_KEY_INIT) {
        *arguments = (struct report_arguments){.rows = DEFAULT_ROWS};
    } else if (key == OPTION_JSON) {
        arguments->json = true;
    } else if (key == OPTION_TOP) {
        if (!units_parse_integer(text, 0, INT32_MAX, &rows))
            argp_error(state, "--top takes a number of rows, or 0 for all, not '%s'", text);
        arguments->rows = (size_t)rows;
    } else {
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

const struct argp report_argp = {.options = options, .parser = parse};
