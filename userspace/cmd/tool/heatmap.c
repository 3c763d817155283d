#include <string.h>
#include <sys/stat.h>

#include "base/log.h"
#include "cmd/commands.h"
#include "input/destination.h"
#include "picture/heatmap.h"
#include "report/report.h"

enum {
    OPTION_SCALE = 0x100,
    OPTION_LOG,
    OPTION_FORMAT
};

struct map_choice {
    enum metric_id metric;
    bool by_host;
};

struct arguments {
    struct input_arguments input;
    struct map_choice choice;
    bool chosen;
    enum heatmap_scale scale;
    enum picture_format format;
    const char *output;
    bool into_folder;
};

static const struct argp_option options[] = {
    {"metric", 'm', "NAME", 0,
     "TotalBytes (the default), TotalCount, Max_msg, Min_msg, Avg_msg, Max_bw, Min_bw, Avg_bw, Bw_mean, "
     "Start or "
     "Elapse, as in the summary; or Wait, Transfer_bw or Latency, which need a recording or the logs",
     0},
    {"by", 'b', "rank|host", 0, "What a row and a column are (default: rank)", 0},
    {"scale", OPTION_SCALE, "linear|log", 0,
     "The colour scale (default: log if values differ over 100 times)", 0},
    {"log", OPTION_LOG, 0, 0, "The same as --scale log", 0},
    {"format", OPTION_FORMAT, "png|svg", 0, "The format where -o names no file (default: png)", 0},
    {"output", 'o', "PATH", 0, "FILE.png, FILE.svg, a folder, or - for standard output (default: .)", 0},
    {0},
};

/* 0 or 1, for the first or the second word. */
static bool choose(struct argp_state *state, const char *option, const char *value, const char *first,
                   const char *second)
{
    if (strcasecmp(value, first) != 0 && strcasecmp(value, second) != 0)
        argp_error(state, "%s takes %s or %s", option, first, second);
    return strcasecmp(value, second) == 0;
}

static void settle_output(struct arguments *arguments, struct argp_state *state)
{
    struct stat status;

    arguments->into_folder = stat(arguments->output, &status) == 0 && S_ISDIR(status.st_mode);
    if (!arguments->into_folder && picture_format_of(arguments->output))
        arguments->format = picture_format_of(arguments->output);
    else if (!arguments->into_folder && !arguments->format && strcmp(arguments->output, "-") != 0)
        argp_error(state, "-o takes a file that ends in .png or .svg, or a folder that exists");
    arguments->format = arguments->format ?: PICTURE_PNG;
}

static error_t parse(int key, char *value, struct argp_state *state)
{
    struct arguments *arguments = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->input;
        return 0;
    case 'm':
        arguments->chosen = true;
        if ((arguments->choice.metric = metric_find(value)) == METRICS)
            argp_error(state, "--metric takes %s", options[0].doc);
        return 0;
    case 'b':
        arguments->chosen = true;
        arguments->choice.by_host = choose(state, "--by", value, "rank", "host");
        return 0;
    case OPTION_SCALE:
    case OPTION_LOG:
        arguments->scale =
            !value || choose(state, "--scale", value, "linear", "log") ? SCALE_LOG : SCALE_LINEAR;
        return 0;
    case OPTION_FORMAT:
        arguments->format = choose(state, "--format", value, "png", "svg") ? PICTURE_SVG : PICTURE_PNG;
        return 0;
    case 'o':
        arguments->output = value;
        return 0;
    case ARGP_KEY_END:
        settle_output(arguments, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* As MPI-tracer names them: INPUT_BY_METRIC.png. */
static char *name_in_folder(const struct arguments *arguments, struct map_choice choice)
{
    char *stem = input_arguments_stem(&arguments->input);
    bool here = strcmp(arguments->output, ".") == 0;
    char *path = alloc_printf("%s%s%s_%s_%s.%s", here ? "" : arguments->output, here ? "" : "/", stem,
                              choice.by_host ? "host" : "rank", metrics[choice.metric].name,
                              arguments->format == PICTURE_SVG ? "svg" : "png");

    free(stem);
    return path;
}

static bool write_map(const struct arguments *arguments, const struct input *input,
                      const struct results *results, const struct map *waits, struct map_choice choice)
{
    char *path = arguments->into_folder ? name_in_folder(arguments, choice) : alloc_string(arguments->output);
    struct matrix matrix;
    struct result_file file;
    bool done = false;

    matrix_make(&matrix, results, waits, choice.by_host, HEATMAP_MOST_GROUPS);
    if (!matrix.groups.count)
        log_error("there are no ranks to draw: the input has no traffic, or --ranks leaves none");
    else if (input_result_open(input, &file, path))
        done = result_file_close(
            &file, heatmap_draw(file.stream, arguments->format, &matrix, choice.metric, arguments->scale));
    if (done && strcmp(path, "-") != 0)
        log_info("wrote %s", path);
    matrix_free(&matrix);
    free(path);
    return done;
}

static bool write_maps(const struct arguments *arguments, struct input *input)
{
    static const struct map_choice usual[] = {
        {METRIC_BYTES, true}, {METRIC_MAX_BANDWIDTH, false}, {METRIC_MEAN_BANDWIDTH, false}};
    const struct metric *metric = &metrics[arguments->choice.metric];
    struct map waits = {0};
    struct results *results = report_analyze(
        input, &(struct analysis_options){
                   .profile_only = !metric->needs_matching, .wait = matrix_count_wait, .context = &waits});
    bool done = !metric->needs_matching || results->has_waits;

    if (!done)
        log_error("%s needs timed calls at both ends: give a recording or the per-rank logs, made without "
                  "--summary-only and --entry-only",
                  metric->name);
    else if (!results->pairs.count && !waits.count)
        log_warn(
            "the input holds no messages, broadcasts or reductions between known ranks, so the map is empty");
    if (arguments->chosen || !arguments->into_folder)
        done = done && write_map(arguments, input, results, &waits, arguments->choice);
    else
        for (size_t i = 0; i < COUNT_OF(usual) && done; i++)
            done = write_map(arguments, input, results, &waits, usual[i]);
    results_free(results);
    map_free(&waits);
    return done;
}

int cmd_heatmap(int argc, char **argv)
{
    static const struct argp_child children[] = {{.argp = &input_argp}, {0}};
    static const struct argp argp = {
        options, parse, "INPUT...",
        "Draws the traffic from each sender (down) to each receiver (across). Without --metric, --by or a "
        "file "
        "name it writes three maps: TotalBytes by host, and Max_bw and Bw_mean by rank.\v"
        "Examples:\n"
        "  mpitrace-bpf heatmap /var/log/mpi_trace_task_0314091500.log\n"
        "  mpitrace-bpf heatmap out --metric Wait -o wait.svg\n"
        "  mpitrace-bpf heatmap out --by host --scale log -o hosts.png",
        .children = children};
    struct arguments arguments = {.output = "."};

    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    struct input *input = input_arguments_open(&arguments.input);
    bool done = input && write_maps(&arguments, input);

    if (input)
        input_close(input);
    input_arguments_free(&arguments.input);
    return !done;
}
