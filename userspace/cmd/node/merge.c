/* mpitrace-bpf merge: one recording and one summary from those of a job's hosts. */
#include <argp.h>
#include <stdio.h>

#include "base/log.h"
#include "base/units.h"
#include "cmd/commands.h"
#include "input/input.h"
#include "input/merged_files.h"

struct arguments {
    VEC(const char *) paths;
    const char *folder;
};

static error_t parse(int key, char *text, struct argp_state *state)
{
    struct arguments *arguments = state->input;

    if (key == 'o')
        arguments->folder = text;
    else if (key == ARGP_KEY_ARG)
        *VEC_PUSH(arguments->paths) = text;
    else if (key != ARGP_KEY_END)
        return ARGP_ERR_UNKNOWN;
    else if (!arguments->paths.count)
        argp_error(state, "give the recordings to join, or their folders");
    else if (!arguments->folder || !*arguments->folder)
        argp_error(state, "give a folder for the result with -o DIR");
    return 0;
}

static const struct argp_option options[] = {
    {"output", 'o', "DIR", 0, "Folder for the joined recording and the job's summary", 0},
    {0},
};

static const struct argp argp = {
    .options = options,
    .parser = parse,
    .args_doc = "INPUT... -o DIR",
    .doc = "Join the recordings of one job's hosts into one recording, on one clock, and write the job's "
           "summary. "
           "INPUT is a recording or a folder.\v"
           "Examples:\n"
           "  mpitrace-bpf merge node*/ -o job    join one folder from each host\n"
           "  mpitrace-bpf report job             analyse the result",
};

static void tell_clocks(const struct job *job)
{
    const struct job_host *worst = NULL;

    for (size_t i = 1; i < job->hosts.count; i++)
        if (job->hosts.at[i].clock_error_ns > (worst ? worst->clock_error_ns : 0))
            worst = &job->hosts.at[i];
    if (worst)
        log_info("the largest bound on a clock's error is %s, on %s",
                 units_duration((double)worst->clock_error_ns).text,
                 worst->name ? worst->name : "an unnamed host");
}

static int join(struct input *input, const char *folder)
{
    const struct job *job = input_job(input);
    struct merged_files files;
    size_t traced = 0, hosts = job->hosts.count - 1;

    bool written = merged_files_write(input, folder, &files);
    for (size_t i = 0; input_warning(input, i); i++)
        log_warn("%s", input_warning(input, i));
    if (!written) {
        merged_files_free(&files);
        return 1;
    }
    VEC_EACH (rank, job->ranks)
        traced += rank->traced;
    log_info("joined %s of %s ranks from %s host%s, with %s events", units_count(traced).text,
             units_count(job->ranks.count).text, units_count(hosts).text, hosts == 1 ? "" : "s",
             units_count(files.event_count).text);
    tell_clocks(job);
    printf("%s\n%s\n", files.recording, files.summary);
    merged_files_free(&files);
    return 0;
}

int cmd_merge(int argc, char **argv)
{
    struct arguments arguments = {0};
    char *error = NULL;
    int status = 1;

    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    struct input *input = input_open(arguments.paths.at, arguments.paths.count, &error);
    if (input)
        status = join(input, arguments.folder);
    else
        log_error("%s", error);
    free(error);
    input_close(input);
    VEC_FREE(arguments.paths);
    return status;
}
