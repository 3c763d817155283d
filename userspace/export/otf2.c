#include "export/otf2.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/log.h"
#include "export/otf2_events.h"

#define ANCHOR_SUFFIX ".otf2"

/* libotf2 reports each failure here, so its many return values need no checks. */
static OTF2_ErrorCode keep_error(void *context, const char *file, uint64_t line, const char *function,
                                 OTF2_ErrorCode code, const char *format, va_list values)
{
    OTF2_ErrorCode *first = context;

    (void)file, (void)line, (void)function, (void)format, (void)values;
    if (code > OTF2_SUCCESS && *first == OTF2_SUCCESS)
        *first = code;
    return code;
}

static OTF2_FlushType always_flush(void *context, OTF2_FileType type, OTF2_LocationRef location, void *caller,
                                   bool last)
{
    (void)context, (void)type, (void)location, (void)caller, (void)last;
    return OTF2_FLUSH;
}

/* Refusing a second chunk makes a location write out its first, where it would else hold 128 MiB. */
static void *allocate_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
                            uint64_t bytes)
{
    (void)context, (void)type, (void)location;
    return *chunk ? NULL : (*chunk = alloc_zeroed(1, bytes));
}

static void free_chunk(void *context, OTF2_FileType type, OTF2_LocationRef location, void **chunk, bool last)
{
    (void)context, (void)type, (void)location, (void)last;
    free(*chunk);
    *chunk = NULL;
}

/* Readers want both files of each location, even of a rank that was not traced. */
static void close_locations(struct archive *archive)
{
    for (size_t i = 0; i < archive->locations.count; i++) {
        struct location *location = &archive->locations.at[i];
        OTF2_EvtWriter *writer = location->writer ?: OTF2_Archive_GetEvtWriter(archive->otf2, i);
        if (!writer)
            continue;
        OTF2_EvtWriter_GetNumberOfEvents(writer, &location->events);
        OTF2_Archive_CloseEvtWriter(archive->otf2, writer);
    }
    OTF2_Archive_CloseEvtFiles(archive->otf2);
    OTF2_Archive_OpenDefFiles(archive->otf2);
    for (size_t i = 0; i < archive->locations.count; i++)
        OTF2_Archive_CloseDefWriter(archive->otf2, OTF2_Archive_GetDefWriter(archive->otf2, i));
    OTF2_Archive_CloseDefFiles(archive->otf2);
}

static OTF2_ErrorCode write_archive(struct input *input, const char *folder, const char *name)
{
    static const OTF2_FlushCallbacks flushing = {always_flush, NULL};
    static const OTF2_MemoryCallbacks memory = {allocate_chunk, free_chunk};
    const struct job *job = input_job(input);
    struct archive archive = {.job = job, .rank_count = job->ranks.count};
    OTF2_ErrorCode error = OTF2_SUCCESS;

    if (job->world_size <= JOB_MAX_RANKS && job->world_size > (int32_t)job->ranks.count)
        archive.rank_count = (size_t)job->world_size;
    /* A definition, such as the group of all ranks, must fit one chunk. */
    uint64_t definition_chunk = OTF2_CHUNK_SIZE_MIN + 4 * archive.rank_count;

    OTF2_Error_RegisterCallback(keep_error, &error);
    archive.otf2 =
        OTF2_Archive_Open(folder, name, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                          definition_chunk < OTF2_CHUNK_SIZE_MAX ? definition_chunk : OTF2_CHUNK_SIZE_MAX,
                          OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    if (archive.otf2) {
        OTF2_Archive_SetFlushCallbacks(archive.otf2, &flushing, NULL);
        OTF2_Archive_SetMemoryCallbacks(archive.otf2, &memory, NULL);
        OTF2_Archive_SetSerialCollectiveCallbacks(archive.otf2);
        OTF2_Archive_SetCreator(archive.otf2, "mpitrace-bpf " MPITRACE_VERSION);
    }
    if (archive.otf2 && !error && !OTF2_Archive_OpenEvtFiles(archive.otf2)) {
        for (size_t rank = 0; rank < archive.rank_count; rank++)
            VEC_PUSH(archive.locations)->rank = (int32_t)rank;
        archive_write_events(&archive, input);
        close_locations(&archive);
        archive_write_definitions(&archive);
    }
    if (archive.otf2)
        OTF2_Archive_Close(archive.otf2);
    OTF2_Error_RegisterCallback(NULL, NULL);
    VEC_EACH (comm, archive.comms)
        map_free(&comm->places);
    free(archive.comms.at);
    free(archive.locations.at);
    free(archive.regions.at);
    return error;
}

static bool is_free(const char *folder, const char *name)
{
    static const char *const suffixes[] = {ANCHOR_SUFFIX, ".def", ""};
    bool taken = false;

    for (size_t i = 0; i < COUNT_OF(suffixes) && !taken; i++) {
        char *path = alloc_printf("%s/%s%s", folder, name, suffixes[i]);
        if ((taken = access(path, F_OK) == 0))
            log_error("%s exists already; remove that archive, or choose another place with -o", path);
        free(path);
    }
    return !taken;
}

static void warn_of_omissions(const struct job *job)
{
    if (job->flags & JOB_ENTRY_ONLY)
        log_warn("the calls' durations are unknown (--entry-only), and the archive holds them as 0");
}

bool export_otf2(struct input *input, const char *path)
{
    char *folder = alloc_printf("%s%s", strchr(path, '/') ? "" : "./", path);
    char *slash = strrchr(folder, '/'), *dot = strrchr(slash, '.');
    const char *name = "traces";
    struct rlimit files;

    if (dot && dot > slash + 1 && strcmp(dot, ANCHOR_SUFFIX) == 0) {
        *slash = *dot = '\0';
        name = slash + 1;
    }
    /* Each location keeps a file open. */
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    bool done = is_free(folder, name);
    OTF2_ErrorCode error = done ? write_archive(input, *folder ? folder : "/", name) : OTF2_SUCCESS;

    if (error)
        log_error("cannot write the archive in %s: %s; choose another place with -o", folder,
                  OTF2_Error_GetDescription(error));
    else if (done)
        log_info("wrote %s/%s" ANCHOR_SUFFIX, folder, name);
    if (done && !error)
        warn_of_omissions(input_job(input));
    free(folder);
    return done && !error;
}
