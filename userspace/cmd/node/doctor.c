/* Tells what this kernel and a job's MPI library allow, with the cure for what they do not. */
#include <argp.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/escape.h"
#include "base/log.h"
#include "cmd/commands.h"
#include "collect/capture.h"
#include "collect/features.h"
#include "trace/hazards.h"

struct examination {
    const char *name;
    VEC(const struct library *) seen;
    size_t processes, without_mpi;
};

static void print_line(const char *verdict, const char *what)
{
    printf("  %-8s %s\n", verdict, what);
}

static void print_finding(bool good, const char *what, const char *otherwise)
{
    print_line(good ? "ok" : "limited", what);
    if (!good)
        print_line("", otherwise);
}

static bool examine_kernel(void)
{
    struct utsname system;

    uname(&system);
    printf("Linux %s on %s\n", system.release, system.machine);
    for (int id = 0; id < FEATURE_LIMIT; id++) {
        const struct feature *feature = features_get(id);
        print_line(feature->present    ? "ok"
                   : feature->untried  ? "untried"
                   : feature->required ? "MISSING"
                                       : "limited",
                   feature->name);
        if (feature->present || feature->untried)
            continue;
        print_line("", feature->cause);
        print_line("", feature->cure);
    }
    if (features_obstacle())
        return false;
    struct capture *capture = capture_open(0);
    print_line(capture ? "ok" : "MISSING", "the capture programs load");
    capture_close(capture);
    return capture != NULL;
}

static void print_placement(const struct survey *survey)
{
    unsigned stepped = 0;

    for (const struct survey_point *at = survey->points; at < survey->points + survey->count; at++)
        stepped += !at->emulated;
    printf("  %-8s %u functions take a probe, %u of them at about eight times the usual cost\n",
           survey->refused ? "limited" : "ok", survey->count, stepped);
    if (survey->refused)
        printf("  %-8s %u cannot take one, and their calls will be missing.\n", "", survey->refused);
}

static void print_library(const struct library_use *use, const struct process *process)
{
    const struct learned *learned = &use->library->learned;
    char version[256], path[4096], *gaps = library_gaps(use->library);
    char *consequence = alloc_printf("Unknown, and shown as -1: %s. If the library needs variables to start, "
                                     "--verbose shows how far it got.",
                                     gaps ?: "");

    printf("\n%s in process %d\n",
           *learned->version ? escape_terminal(learned->version, version, sizeof version) : "An unknown MPI",
           process->pid);
    print_line("", escape_terminal(use->path, path, sizeof path));
    print_placement(&use->library->survey);
    print_finding(!gaps, "ranks, datatypes, communicators and ignored statuses", consequence);
    print_finding(learned->free_count, "exact completion times in a polling storm",
                  learned->layout.request_state
                      ? "In a storm they are upper bounds, and marked so. --exact-polls keeps them exact."
                      : "Polls keep their probes, so a program that polls is slowed. --budget limits that.");
    free(consequence);
    free(gaps);
}

static void print_returns(const struct library_use *use, const struct process *process,
                          const struct maps *maps)
{
    char shown[1024], *hazard = hazards_find(process, maps, use->library->survey.abi, NULL);
    char *consequence = alloc_printf("It is traced as with --entry-only, because %s. --force-return-probes "
                                     "overrides that.",
                                     escape_terminal(hazard ?: "", shown, sizeof shown));

    print_finding(!hazard, "return probes, which give durations and what was received", consequence);
    if (!hazard)
        print_line("",
                   "Use --entry-only if a reduction or another callback throws an exception through MPI.");
    free(consequence);
    free(hazard);
}

static bool is_new(struct examination *examination, const struct library *library)
{
    VEC_EACH (seen, examination->seen)
        if (*seen == library)
            return false;
    *VEC_PUSH(examination->seen) = library;
    return true;
}

static void examine_process(void *context, pid_t pid)
{
    struct examination *examination = context;
    struct library_use use = {.file = -1};
    struct maps maps = {0};
    struct process process;

    if (process_open(&process, pid))
        return;
    if (process_is_called(&process, examination->name)) {
        examination->processes++;
        if (process.secure || maps_read(&maps, &process) || library_find(&use, &process, &maps, NULL)) {
            examination->without_mpi++;
        } else if (is_new(examination, use.library)) {
            library_learn(&use, &process, NULL);
            print_library(&use, &process);
            print_returns(&use, &process, &maps);
        }
    }
    library_release(&use);
    maps_free(&maps);
    process_close(&process);
}

static bool examine_job(const char *name)
{
    struct examination examination = {.name = name};

    process_each(examine_process, &examination);
    VEC_FREE(examination.seen);
    fflush(stdout);
    if (!examination.processes)
        log_error("no process is called %s. Start the job first, and give the name of the ranks' program",
                  name);
    else if (examination.without_mpi == examination.processes)
        log_error(
            "no process called %s has an MPI library (libmpi) that may be read. Name the ranks, not their "
            "launcher, and use sudo",
            name);
    return examination.without_mpi < examination.processes;
}

static error_t parse(int key, char *text, struct argp_state *state)
{
    const char **name = state->input;

    if (key == 'v')
        log_set_verbose(true);
    else if (key == ARGP_KEY_ARG && !*name)
        *name = text;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

int cmd_doctor(int argc, char **argv)
{
    static const struct argp_option options[] = {
        {"verbose", 'v', NULL, 0, "Tell what the kernel and the helpers report", 0}, {0}};
    const struct argp argp = {
        .options = options,
        .parser = parse,
        .args_doc = "[NAME]",
        .doc = "Check what this kernel allows and, with NAME, the MPI library of a running "
               "job. The job gets no probe. Exits 1 if it could not be traced.\vExamples:\n"
               "  sudo mpitrace-bpf doctor\n"
               "  sudo mpitrace-bpf doctor lmp"};
    const char *name = NULL;

    argp_parse(&argp, argc, argv, 0, NULL, &name);
    bool fit = examine_kernel();
    return (!name || examine_job(name)) && fit ? 0 : 1;
}
