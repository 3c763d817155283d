#include <string.h>

#include "base/log.h"
#include "base/units.h"
#include "cmd/commands.h"
#include "input/destination.h"
#include "picture/render.h"
#include "picture/timeline_read.h"

/* Past this, a second pass over the input costs less than the memory. */
#define MOST_CALLS 6000000
#define LAYERS "messages, path, requests, frames, zones, locks, samples, counters or marks"

enum {
    OPTION_WIDTH = 0x100,
    OPTION_TITLE,
    OPTION_SHOW,
    OPTION_HIDE,
    OPTION_FORMAT
};

struct arguments {
    struct input_arguments input;
    struct render_options picture;
    const char *output;
};

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "FILE.svg, FILE.png, or - for standard output (default: INPUT_timeline.svg)",
     0},
    {"format", OPTION_FORMAT, "svg|png", 0, "The format where -o does not tell it (default: svg)", 0},
    {"width", OPTION_WIDTH, "N", 0,
     "The width, from 600 to 8000 (default: 1200); a PNG has two pixels to each", 0},
    {"title", OPTION_TITLE, "TEXT", 0, "The heading (default: the program's name)", 0},
    {"show", OPTION_SHOW, "LIST", 0, "Draw these too: " LAYERS, 0},
    {"hide", OPTION_HIDE, "LIST", 0, "Leave these out", 0},
    {0},
};

static void choose_layers(struct argp_state *state, char *list, enum layer_choice choice)
{
    struct arguments *arguments = state->input;

    for (char *rest, *name = strtok_r(list, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        int type = 0;
        while (type < TRACK_TYPES && strcasecmp(name, track_names[type]) != 0)
            type++;
        /* Hiding gaps would pass lost time off as the application's. */
        if (type == TRACK_TYPES || type == TRACK_CALLS || type == TRACK_GAPS)
            argp_error(state, "--show and --hide take " LAYERS);
        else
            arguments->picture.layers[type] = choice;
    }
}

static error_t parse(int key, char *value, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct render_options *picture = &arguments->picture;
    int64_t width = 0;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->input;
        return 0;
    case 'o':
        arguments->output = value;
        return 0;
    case OPTION_FORMAT:
        picture->format = !strcasecmp(value, "svg")   ? PICTURE_SVG
                          : !strcasecmp(value, "png") ? PICTURE_PNG
                                                      : PICTURE_UNKNOWN;
        if (!picture->format)
            argp_error(state, "--format takes svg or png");
        return 0;
    case OPTION_WIDTH:
        if (!units_parse_integer(value, 600, 8000, &width))
            argp_error(state, "--width takes a number from 600 to 8000");
        picture->width = (int)width;
        return 0;
    case OPTION_TITLE:
        picture->title = value;
        return 0;
    case OPTION_SHOW:
    case OPTION_HIDE:
        choose_layers(state, value, key == OPTION_SHOW ? LAYER_SHOWN : LAYER_HIDDEN);
        return 0;
    case ARGP_KEY_END:
        if (arguments->output && strcmp(arguments->output, "-") != 0 &&
            !(picture->format = picture_format_of(arguments->output) ?: picture->format))
            argp_error(state, "-o takes a file that ends in .svg or .png");
        picture->format = picture->format ?: PICTURE_SVG;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool write_picture(const struct arguments *arguments, struct input *input, const char *path)
{
    struct timeline *timeline = timeline_read(input, MOST_CALLS);
    struct result_file file;
    bool done = false;

    if (!timeline->ranks.count || (!timeline->calls && input_filter(input)->by_function))
        log_error("%s", timeline_why_empty(input));
    else if (input_result_open(input, &file, path))
        done = result_file_close(&file, render_timeline(file.stream, timeline, &arguments->picture));
    if (done && strcmp(path, "-") != 0)
        log_info("wrote %s", path);
    timeline_free(timeline);
    return done;
}

int cmd_render(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &input_argp}, {0}};
    static const struct argp argp = {
        options, parse, "INPUT...",
        "Draws the timeline as a picture. Where calls are too many to tell apart, it shows each kind's share "
        "of time.\v"
        "Examples:\n"
        "  mpitrace-bpf render out -o run.png\n"
        "  mpitrace-bpf render out --start 1.5 --duration 20ms --ranks 0-7 -o step.svg\n"
        "  mpitrace-bpf render out --show counters --hide requests,path",
        .children = children};
    struct arguments arguments = {.picture.width = 1200};

    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    struct input *input = input_arguments_open(&arguments.input);
    char *stem = input_arguments_stem(&arguments.input);
    char *usual =
        alloc_printf("%s_timeline.%s", stem, arguments.picture.format == PICTURE_PNG ? "png" : "svg");
    bool done = input && write_picture(&arguments, input, arguments.output ?: usual);

    if (input)
        input_close(input);
    free(usual);
    free(stem);
    input_arguments_free(&arguments.input);
    return !done;
}
