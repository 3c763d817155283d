#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "cmd/commands.h"
#include "input/destination.h"
#include "page/browser.h"
#include "page/page.h"
#include "page/serve.h"
#include "picture/timeline_read.h"

enum {
    OPTION_LIVE = 0x100,
    OPTION_PORT,
    OPTION_NO_BROWSER,
    OPTION_MAX_CALLS
};

struct arguments {
    struct input_arguments input;
    struct serve_options page;
    const char *output;
    bool live;
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "The page, or - for standard output (default: INPUT.html)", 0},
    {"live", OPTION_LIVE, 0, 0, "Serve the page on this host, and reload it while the recording grows", 0},
    {"port", OPTION_PORT, "N", 0, "The port for --live (default: any that is free)", 0},
    {"no-browser", OPTION_NO_BROWSER, 0, 0, "Open no browser", 0},
    {"max-calls", OPTION_MAX_CALLS, "N", 0, "Past this many calls, write an overview (default: 6000000)", 0},
    {0},
};

static error_t parse(int key, char *value, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    int64_t number = 0;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->input;
        return 0;
    case 'o':
        arguments->output = value;
        return 0;
    case OPTION_LIVE:
        arguments->live = true;
        return 0;
    case OPTION_PORT:
        if (!units_parse_integer(value, 0, UINT16_MAX, &number))
            argp_error(state, "--port takes a number up to 65535");
        arguments->page.port = (uint16_t)number;
        return 0;
    case OPTION_NO_BROWSER:
        arguments->page.open_browser = false;
        return 0;
    case OPTION_MAX_CALLS:
        if (!units_parse_integer(value, 0, 30000000, &number))
            argp_error(state, "--max-calls takes a number up to 30000000; browsers hold no more");
        arguments->page.most_calls = (uint64_t)number;
        return 0;
    case ARGP_KEY_END:
        if (arguments->live ? arguments->output != NULL : arguments->page.port != 0)
            argp_error(state, "give either -o for a file, or --live (and --port) for a server");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool write_page(const struct arguments *arguments, struct input *input, const char *path)
{
    struct result_file file;

    if (!input_result_open(input, &file, path))
        return false;
    struct timeline *timeline = timeline_read(input, arguments->page.most_calls);

    if (!timeline->ranks.count)
        log_warn("the page has no timeline: %s", timeline_why_empty(input));
    else if (timeline->bins)
        log_warn("%s calls are more than the page holds, so its timeline is an overview; --start and "
                 "--duration give the detail",
                 units_count(timeline->calls).text);
    page_write(file.stream, timeline, "");
    timeline_free(timeline);
    if (!result_file_close(&file, true))
        return false;
    if (strcmp(path, "-") != 0) {
        log_info("wrote %s", path);
        if (arguments->page.open_browser)
            browser_open(path);
    }
    return true;
}

int cmd_show(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &input_argp}, {0}};
    static const struct argp argp = {
        options, parse, "INPUT...",
        "Writes one HTML file with the findings, a zoomable timeline, the traffic matrix and the report's "
        "tables. It "
        "needs no server and no network. A browser is opened if there is a desktop, or BROWSER names one.\v"
        "Examples:\n"
        "  mpitrace-bpf show out -o run.html\n"
        "  mpitrace-bpf show out --start 60 --duration 2 --ranks 0-31\n"
        "  mpitrace-bpf show --live /dev/shm",
        .children = children};
    struct arguments arguments = {.page = {.most_calls = PAGE_MOST_CALLS, .open_browser = browser_exists()}};

    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    struct input *input = input_arguments_open(&arguments.input);
    char *stem = input_arguments_stem(&arguments.input), *usual = alloc_printf("%s.html", stem);
    bool done = input && (arguments.live ? serve_page(input, &arguments.page)
                                         : write_page(&arguments, input, arguments.output ?: usual));

    if (input)
        input_close(input);
    free(usual);
    free(stem);
    input_arguments_free(&arguments.input);
    return !done;
}
