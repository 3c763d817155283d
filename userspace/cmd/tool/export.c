#include <strings.h>

#include "base/log.h"
#include "cmd/commands.h"
#include "export/csv.h"
#include "export/folded.h"
#include "export/folder.h"
#include "export/logs.h"
#include "export/otf2.h"
#include "export/perfetto.h"
#include "input/arguments.h"

enum format {
    PERFETTO,
    OTF2,
    CSV,
    FOLDED,
    LOGS,
    FORMATS
};

#define OPTION_TABLE 0x100

struct arguments {
    struct input_arguments input;
    int format, table; /* -1 until they are given */
    const char *path;
};

static int find_name(const char *const *names, int count, const char *text)
{
    while (count && strcasecmp(names[count - 1], text) != 0)
        count--;
    return count - 1;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    static const char *const formats[FORMATS] = {"perfetto", "otf2", "csv", "folded", "logs"};
    struct arguments *arguments = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->input;
        return 0;
    case 'f':
        if ((arguments->format = find_name(formats, FORMATS, text)) < 0)
            argp_error(state, "--format takes perfetto, otf2, csv, folded or logs, not '%s'", text);
        return 0;
    case OPTION_TABLE:
        if ((arguments->table = find_name(csv_table_names, CSV_TABLES, text)) < 0)
            argp_error(state, "--table takes calls, messages or pairs, not '%s'", text);
        return 0;
    case 'o':
        arguments->path = text;
        return 0;
    case ARGP_KEY_END:
        if (arguments->format < 0)
            argp_error(state, "give --format perfetto, otf2, csv, folded or logs");
        if (!arguments->path || !*arguments->path)
            argp_error(state, "give a place for the result with -o PATH");
        if (arguments->table >= 0 && arguments->format != CSV)
            argp_error(state, "--table goes with --format csv");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static bool is_one_table(const struct arguments *arguments)
{
    const char *dot = strrchr(arguments->path, '.');

    return arguments->table >= 0 || !strcmp(arguments->path, "-") || (dot && !strcasecmp(dot, ".csv"));
}

static bool write_tables(struct input *input, const char *path)
{
    FILE *out[CSV_TABLES];
    struct folder folder;

    if (!folder_open(&folder, input, path))
        return false;
    for (int table = 0; table < CSV_TABLES; table++) {
        char name[32];
        snprintf(name, sizeof name, "%s.csv", csv_table_names[table]);
        out[table] = folder_add(&folder, name);
    }
    if (!folder.failed)
        export_csv(input, out);
    return folder_close(&folder);
}

static bool write_file(struct input *input, const struct arguments *arguments)
{
    bool has_calls = !(input_job(input)->flags & JOB_SUMMARY_ONLY), keep = true;
    int table = arguments->table >= 0 ? arguments->table : has_calls ? CSV_CALLS : CSV_PAIRS;
    FILE *tables[CSV_TABLES] = {0};
    struct result_file file;

    if (!result_file_open(&file, arguments->path))
        return false;
    tables[table] = file.stream;
    if (arguments->format == CSV)
        export_csv(input, tables);
    else if (arguments->format == FOLDED)
        keep = export_folded(input, file.stream);
    else
        export_perfetto(input, file.stream);
    return result_file_close(&file, keep);
}

static bool export(struct input *input, const struct arguments *arguments)
{
    bool needs_calls = arguments->format == PERFETTO || arguments->format == OTF2 ||
                       arguments->table == CSV_CALLS || arguments->table == CSV_MESSAGES;

    if (input_reads(input, arguments->path))
        log_error("%s is part of the input; choose another place with -o", arguments->path);
    else if (needs_calls && input_job(input)->flags & JOB_SUMMARY_ONLY)
        log_error(
            "a summary holds no single calls; give the logs, or a recording made without --summary-only");
    else if (arguments->format == OTF2)
        return export_otf2(input, arguments->path);
    else if (arguments->format == LOGS)
        return export_logs(input, arguments->path);
    else if (arguments->format == CSV && !is_one_table(arguments))
        return write_tables(input, arguments->path);
    else
        return write_file(input, arguments);
    return false;
}

/* Only Perfetto's format has a place for gaps. */
static void warn_of_gaps(const struct job *job)
{
    bool gaps = false;

    VEC_EACH (rank, job->ranks)
        gaps |= rank->counts[COUNT_LOST] || rank->counts[COUNT_MUTED_NS] || rank->counts[COUNT_PAUSED_NS];
    if (gaps)
        log_warn(
            "periods with lost calls, muted polls or no tracing look like application time in this format; "
            "report tells their share, and show, render and --format perfetto mark them");
}

int cmd_export(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"format", 'f', "FORMAT", 0, "perfetto, otf2, csv, folded or logs", 0},
        {"output", 'o', "PATH", 0, "A folder for otf2, csv and logs, or else a file; - is standard output",
         0},
        {"table", OPTION_TABLE, "NAME", 0, "With csv: write only calls, messages or pairs, to the file PATH",
         0},
        {0},
    };
    static const struct argp_child children[] = {{.argp = &input_argp}, {0}};
    static const struct argp argp = {
        options, parse, "--format FORMAT INPUT... -o PATH",
        "Convert a trace for other programs. INPUT is an output folder, a recording, "
        "per-rank logs or a summary.\v"
        "Examples:\n"
        "  mpitrace-bpf export --format perfetto trace -o job.pftrace\n"
        "  mpitrace-bpf export --format csv trace -o tables\n"
        "  mpitrace-bpf export --format csv --table pairs trace -o -\n"
        "  mpitrace-bpf export --format logs --ranks 0-3 trace -o logs",
        .children = children};
    struct arguments arguments = {.format = -1, .table = -1};

    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    struct input *input = input_arguments_open(&arguments.input);
    input_arguments_free(&arguments.input);
    bool done = input && export(input, &arguments);
    if (done && arguments.format != PERFETTO && arguments.format != FOLDED)
        warn_of_gaps(input_job(input));
    input_close(input);
    return done ? 0 : 1;
}
