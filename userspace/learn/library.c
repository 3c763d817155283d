#include "learn/library.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"
#include "base/log.h"
#include "base/map.h"
#include "learn/cache.h"
#include "mpi/functions.h"
#include "target/abi.h"
#include "target/helper.h"

#define REPLY_TIMEOUT_NS (30 * NS_PER_S)
#define HASH_TIMEOUT_NS (10 * NS_PER_S)
#define PATIENCE_MS 5

/* By a hash of owner and file; programs without MPI all share one entry, so that they cost a word each. */
static struct map libraries;
static struct library no_mpi;

static bool await_reply(int socket, void *reply, size_t bytes, int64_t timeout_ns,
                        const struct patience *patience)
{
    struct helper_inbox inbox = {0};
    int64_t deadline_ns = clock_now_ns() + timeout_ns;
    size_t received = 0;
    void *message;

    while (!(message = helper_collect(socket, &inbox, bytes, &received)) && errno == EAGAIN &&
           clock_now_ns() < deadline_ns && (!patience || patience->wait(patience->context)))
        poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, PATIENCE_MS);
    helper_inbox_free(&inbox);
    if (message && received == bytes)
        memcpy(reply, message, bytes);
    free(message);
    return received == bytes;
}

bool library_await(const struct helper *helper, void *reply, size_t bytes, const struct patience *patience)
{
    return await_reply(helper->socket, reply, bytes, REPLY_TIMEOUT_NS, patience);
}

/* Owns its descriptors, since nobody may be waiting for it any more. */
static void *hash_main(void *argument)
{
    int socket = (int)(intptr_t)argument, file = -1;
    uint64_t hash[2];

    free(helper_receive(socket, 0, NULL, &file, -1));
    if (!hash_file(file, hash))
        helper_send(socket, hash, sizeof hash, -1, -1);
    io_close(&file);
    close(socket);
    return NULL;
}

bool library_hash(int file, uint64_t hash[2], int64_t timeout_ns, const struct patience *patience)
{
    sigset_t all, before;
    pthread_t thread;
    int pair[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
        return false;
    /* Signals are for the main thread. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = !pthread_create(&thread, NULL, hash_main, (void *)(intptr_t)pair[1]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(thread);
    else
        close(pair[1]);
    bool done = started && !helper_send(pair[0], "", 0, file, -1) &&
                await_reply(pair[0], hash, 2 * sizeof *hash, timeout_ns, patience);
    close(pair[0]);
    return done;
}

static bool survey_is_sound(const struct survey *survey)
{
    if (survey->count > SURVEY_MAX_POINTS || survey->abi > ABI_STANDARD)
        return false;
    for (const struct survey_point *at = survey->points; at < survey->points + survey->count; at++)
        if (function_get(at->function)->class == CLASS_NONE ||
            at->offset - survey->code.offset >= survey->code.size)
            return false;
    for (const struct survey_point *at = survey->apart; at < survey->apart + survey->count; at++)
        if (at->function && (function_get(at->function)->class == CLASS_NONE || !at->apart ||
                             at->offset - survey->code.offset >= survey->code.size))
            return false;
    return true;
}

/* The reply came from a process that ran the user's code. The probes bound every read that it leads to. */
static void distrust(struct library *library)
{
    struct learned *learned = &library->learned;
    struct layout fixed;

    abi_describe(&fixed, library->survey.abi);
    if (learned->layout.abi != fixed.abi)
        learned->layout = fixed;
    learned->layout.constants = fixed.constants;
    learned->version[sizeof learned->version - 1] = learned->free_module[sizeof learned->free_module - 1] =
        '\0';
    if (learned->free_count != LEARN_MAX_FREE_POINTS)
        learned->free_count = 0;
}

static struct library *examine(int file, const struct process *process, bool likely,
                               const struct patience *patience)
{
    struct library *library = alloc_zeroed(1, sizeof *library);
    struct helper helper;

    library->owner = process->owner.uid;
    /* Most programs hold no MPI, and reading their symbols is quicker than hashing them. */
    if (likely && library_hash(file, library->hash, HASH_TIMEOUT_NS, patience) && cache_load(library) &&
        survey_is_sound(&library->survey)) {
        distrust(library);
        return library;
    }
    bool answered = !helper_start(&helper, "survey", process, &file, 1) &&
                    library_await(&helper, &library->survey, sizeof library->survey, patience);
    helper_stop(&helper);
    if (!answered && likely && process_is_alive(process) && (!patience || patience->wait(patience->context)))
        log_warn("the helper that reads the MPI library of process %d crashed or ran out of time, so that "
                 "library gets no probes",
                 process->pid);
    if (!answered || !survey_is_sound(&library->survey) || !library->survey.count) {
        free(library);
        return answered ? &no_mpi : NULL;
    }
    if (!likely && library_hash(file, library->hash, HASH_TIMEOUT_NS, patience))
        cache_load(library);
    distrust(library);
    return library;
}

uint64_t library_file_key(const struct stat *file, uid_t user)
{
    return map_mix(map_mix(map_mix(file->st_dev, file->st_ino), user),
                   map_mix(file->st_ctim.tv_sec * NS_PER_S + file->st_ctim.tv_nsec, file->st_size));
}

static bool try_mapping(struct library_use *use, const struct process *process, const struct mapping *mapping,
                        bool likely, const struct patience *patience)
{
    struct stat state;
    int file = maps_open(process, mapping);

    if (file < 0 || fstat(file, &state)) {
        io_close(&file);
        return false;
    }
    uint64_t key = library_file_key(&state, process->owner.uid);
    struct library *library = map_get_pointer(&libraries, key) ?: examine(file, process, likely, patience);
    if (library)
        map_put_pointer(&libraries, key, library);
    if (!library || library == &no_mpi) {
        close(file);
        return false;
    }
    const struct image_segment *code = &library->survey.code;
    uint64_t base = mapping->start - mapping->offset + code->offset - code->address;
    *use = (struct library_use){library,
                                file,
                                base,
                                base + code->address,
                                base + code->address + code->size,
                                alloc_string(mapping->path)};
    return true;
}

int library_find(struct library_use *use, const struct process *process, const struct maps *maps,
                 const struct patience *patience)
{
    const struct mapping *end = maps->list.at + maps->list.count;
    struct stat program;

    *use = (struct library_use){.file = -1};
    for (const struct mapping *at = maps->list.at; at < end; at++)
        if (at->executable && maps_names_mpi(mapping_name(at)) &&
            try_mapping(use, process, at, true, patience))
            return 0;
    if (fstatat(process->dir_fd, "exe", &program, 0))
        return -ESRCH;
    for (const struct mapping *at = maps->list.at; at < end; at++)
        if (at->executable && at->inode == program.st_ino)
            return try_mapping(use, process, at, false, patience) ? 0 : -ENOENT;
    return -ENOENT;
}

/* Only what helps the library find its own parts: with the launcher's variables it would join the job. */
static char *learning_request(const struct library_use *use, struct process *process, size_t *bytes)
{
    static const char *const names[] = {"LD_LIBRARY_PATH",
                                        "PATH",
                                        "OPAL_PREFIX",
                                        "OPAL_LIBDIR",
                                        "PMIX_INSTALL_PREFIX",
                                        "PMIX_PREFIX",
                                        "OMPI_MCA_mca_base_component_path",
                                        "I_MPI_ROOT",
                                        "FI_PROVIDER_PATH",
                                        "UCX_MODULE_DIR"};
    char *request = NULL;
    FILE *out = open_memstream(&request, bytes);

    fprintf(out, "%s%c", use->path, 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (process_getenv(process, names[i]))
            fprintf(out, "%s=%.65536s%c", names[i], process_getenv(process, names[i]), 0);
    fclose(out);
    return request;
}

void library_learn(const struct library_use *use, struct process *process, const struct patience *patience)
{
    struct library *library = use->library;
    int files[] = {use->file, openat(process->dir_fd, "exe", O_PATH | O_CLOEXEC)};
    struct helper helper = {.socket = -1};
    size_t bytes = 0;

    if (!library->is_learned && files[1] >= 0 && library->survey.abi != ABI_UNKNOWN) {
        char *request = learning_request(use, process, &bytes);
        if (!helper_start(&helper, "learn", process, files, COUNT_OF(files)) &&
            !helper_send(helper.socket, request, bytes, -1, 1000))
            while (!library->learned.finished &&
                   library_await(&helper, &library->learned, sizeof library->learned, patience))
                ;
        helper_stop(&helper);
        free(request);
        distrust(library);
        library->is_learned = true;
        char *gaps = library_gaps(library);
        /* A failure may lie with this job's environment, so the next tracer tries again. */
        if (!gaps && library->learned.finished && (library->hash[0] || library->hash[1]))
            cache_store(library);
        free(gaps);
    }
    io_close(&files[1]);
}

void library_release(struct library_use *use)
{
    if (use->library)
        io_close(&use->file);
    free(use->path);
    *use = (struct library_use){.file = -1};
}

char *library_gaps(const struct library *library)
{
    const struct layout *layout = &library->learned.layout;
    const struct {
        bool known;
        const char *what;
    } parts[] = {{layout->type_size, "the sizes of datatypes"},
                 {layout->comm_rank, "ranks in communicators"},
                 {layout->members, "the members of communicators"},
                 {layout->request_status, "statuses that the program ignores"}};
    char *list = NULL;

    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i].known)
            continue;
        char *longer = alloc_printf("%s%s%s", list ?: "", list ? ", " : "", parts[i].what);
        free(list);
        list = longer;
    }
    return list;
}

static uint64_t word_at(int memory, uint64_t address)
{
    uint64_t word = 0;

    return pread(memory, &word, sizeof word, (off_t)address) == sizeof word ? word : 0;
}

int library_read_world(const struct library_use *use, const struct process *process, int32_t *rank,
                       int32_t *size)
{
    const struct layout *layout = &use->library->learned.layout;
    const struct anchor *anchor = &layout->known[KNOWN_WORLD];
    int memory = process_open_memory(process);
    uint64_t world =
        use->base + (layout->abi == ABI_OPENMPI ? anchor->value : layout->pools[POOL_COMM].builtin);

    if (layout->abi == ABI_OPENMPI && anchor->kind == ANCHOR_SLOT)
        world = word_at(memory, world);
    *rank = (int32_t)word_at(memory, world + layout->comm_rank);
    *size = (int32_t)word_at(memory, layout->abi == ABI_OPENMPI
                                         ? word_at(memory, world + layout->comm_local) + layout->group_size
                                         : world + layout->comm_size);
    bool is_legible = memory >= 0 && layout->comm_rank;
    io_close(&memory);
    return is_legible ? *rank >= 0 && *rank < *size : -1;
}
