#include "trace/hazards.h"

#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "collect/features.h"
#include "target/helper.h"
#include "target/risks.h"
#include "trace/state.h"

#define KNOWN (1u << 31)
#define MOST_KNOWN 65536
#define SEND_TIMEOUT_MS 1000
/* Most modules are loaded while a process is young. */
#define YOUNG_NS (3 * NS_PER_S)
#define YOUNG_CHECK_NS (100 * NS_PER_MS)
#define CHECK_NS NS_PER_S

struct inquiry {
    const struct process *process;
    const struct patience *patience;
    struct helper helper;
    bool failed;
};

static bool ask_once(struct inquiry *inquiry, int file, uint32_t *risks)
{
    bool answered =
        (inquiry->helper.pid || !helper_start(&inquiry->helper, "risks", inquiry->process, NULL, 0)) &&
        !helper_send(inquiry->helper.socket, "", 0, file, SEND_TIMEOUT_MS) &&
        library_await(&inquiry->helper, risks, sizeof *risks, inquiry->patience);

    if (!answered)
        helper_stop(&inquiry->helper);
    return answered;
}

/* A helper that was killed gets a successor, but a process costs one timeout at most. */
static uint32_t ask(struct inquiry *inquiry, int file)
{
    int64_t retry_until_ns = clock_now_ns() + NS_PER_S;
    uint32_t risks = 0;

    inquiry->failed = !ask_once(inquiry, file, &risks) &&
                      (clock_now_ns() > retry_until_ns || !ask_once(inquiry, file, &risks));
    return inquiry->failed ? 0 : risks | KNOWN;
}

static uint32_t risks_of_mapping(struct inquiry *inquiry, const struct mapping *mapping)
{
    static struct map known; /* by a hash of owner and file */
    int file = maps_open(inquiry->process, mapping);
    struct stat state;
    uint32_t risks = 0;

    if (known.count >= MOST_KNOWN)
        map_free(&known);
    if (file >= 0 && !fstat(file, &state)) {
        uint64_t key = library_file_key(&state, inquiry->process->owner.uid);
        risks = map_get(&known, key) ?: ask(inquiry, file);
        if (risks)
            map_put(&known, key, risks);
    }
    io_close(&file);
    return risks;
}

static char *describe(const struct mapping *mapping, uint32_t risks, enum abi abi)
{
    const char *name = mapping_name(mapping);

    if (risks & RISK_SWITCHES_STACKS && !strstr(name, "san.so"))
        return alloc_printf("%s may switch stacks inside an MPI call", name);
    /* These offer handlers that throw: it is their users that count. */
    if (maps_names_mpi(name) || maps_names_binding(name))
        return NULL;
    /* MPICH's binding throws only when the C function has returned. */
    if (risks & RISK_THROWS || (risks & RISK_THROWS_BINDING && abi == ABI_OPENMPI))
        return alloc_printf("%s may throw a C++ exception from an MPI error handler", name);
    return NULL;
}

char *hazards_find(const struct process *process, const struct maps *maps, enum abi abi,
                   const struct patience *patience)
{
    struct inquiry inquiry = {process, patience, {.socket = -1}, false};
    char *hazard = NULL;

    if (process->seccomp && !features_get(FEATURE_SECCOMP_RETURN)->present)
        return alloc_string("it has a seccomp filter, and on this kernel that forbids return probes");
    VEC_EACH (mapping, maps->list) {
        if (hazard || inquiry.failed || !mapping->executable)
            continue;
        hazard = describe(mapping, risks_of_mapping(&inquiry, mapping), abi);
        if (inquiry.failed && process_is_alive(process))
            hazard = alloc_printf(
                "the helper that reads %s failed, so it may throw or switch stacks inside an MPI call",
                mapping_name(mapping));
    }
    helper_stop(&inquiry.helper);
    return hazard;
}

static bool forbid_returns(struct rank *rank, bool has_returns)
{
    const struct tracer *tracer = rank->tracer;
    const struct process *process = &rank->tracee.process;
    struct maps maps = {0}; /* not the rank's own, which may change while we wait for the helper */
    char *hazard = tracer->settings->force_returns || maps_read(&maps, process)
                       ? NULL
                       : hazards_find(process, &maps, rank->library.library->survey.abi, &tracer->patience);
    /* An inquiry that the tracer's end cuts short says nothing of a rank that is about to lose all probes. */
    bool found = hazard && (!has_returns || tracer->patience.wait(tracer->patience.context));

    maps_free(&maps);
    if (found && !rank->home->told_of_hazard) {
        char *note = alloc_printf("%s is traced as with --entry-only, because %s. A return probe would then "
                                  "kill it; if it never does so, use --force-return-probes.",
                                  rank->home->job->name, hazard);
        log_warn("%s", note);
        job_add_note(rank->home->job, note);
        rank->home->told_of_hazard = true;
        free(note);
    }
    free(hazard);
    return found;
}

bool hazards_forbid_returns(struct rank *rank)
{
    return forbid_returns(rank, false);
}

static bool is_settled(const struct rank *rank)
{
    return rank->channel.slot->mode & MODE_ENTRY_ONLY || rank->tracer->settings->force_returns;
}

void hazards_check(struct rank *rank, int64_t now_ns)
{
    if (now_ns < rank->hazards_due_ns || is_settled(rank))
        return;
    rank->hazards_due_ns = now_ns + (now_ns - rank->begin_ns < YOUNG_NS ? YOUNG_CHECK_NS : CHECK_NS);
    if (!process_has_changed(&rank->tracee.process) || !forbid_returns(rank, true))
        return;
    rank->is_unwanted |= probing_drop_returns(rank) != 0;
    storm_end(rank, capture_now_ns());
    rank->resolver.incomplete = true;
    probing_tell_entry_only(rank);
}

bool hazards_check_held(struct rank *rank)
{
    bool was_settled = is_settled(rank);

    rank->hazards_due_ns = 0;
    hazards_check(rank, capture_now_ns());
    /* It must not run before its return probes are gone. */
    if (!was_settled && is_settled(rank))
        probes_wait();
    return !is_settled(rank);
}
