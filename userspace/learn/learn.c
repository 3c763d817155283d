#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "learn/lesson.h"
#include "target/abi.h"
#include "target/cell.h"
#include "target/helper.h"

#define LIBRARY_FILE HELPER_FIRST_FILE
#define PROGRAM_FILE (HELPER_FIRST_FILE + 1)
#define REQUEST_LIMIT (1 << 20)
#define VERSION_BYTES 8192
#define CALL_TIMEOUT_S 5

/* Alone, and with nothing but messages to itself: no daemon, no network, no look at the hardware. */
static const char *const quiet_start[] = {
    "MPITRACE_BPF_CALIBRATION=1", /* so that no other tracer takes it for a job */
    ("HOME=" CELL_SCRATCH),
    ("TMPDIR=" CELL_SCRATCH),
    "OMPI_ALLOW_RUN_AS_ROOT=1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
    "OMPI_MCA_ess_singleton_isolated=1",
    "OMPI_MCA_pml=ob1",
    "OMPI_MCA_btl=self",
    "OMPI_MCA_osc=sm",
    "OMPI_MCA_mtl=^ofi,psm,psm2",
    "OMPI_MCA_plm_rsh_agent=false",
    "OMPI_MCA_plm=isolated",
    "HWLOC_COMPONENTS=-gl,-opencl,-linuxio,-pci",
    "I_MPI_FABRICS=shm",
    "I_MPI_PIN=0",
    "UCX_TLS=self",
    "UCX_HANDLE_ERRORS=none"};

static bool is_file(int fd, const char *path)
{
    struct stat a, b;

    return !fstat(fd, &a) && !stat(path, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool start_puppet(struct lesson *lesson, char *request, size_t bytes, bool is_library)
{
    VEC(char *) environment = {0};
    const char *path = request, *search = "";
    int64_t stop = 0;

    for (size_t i = 0; i < COUNT_OF(quiet_start); i++)
        *VEC_PUSH(environment) = (char *)quiet_start[i];
    for (char *at = request + strlen(request) + 1; at < request + bytes; at += strlen(at) + 1)
        if (strncmp(at, "LD_LIBRARY_PATH=", 16) != 0)
            *VEC_PUSH(environment) = at;
        else
            search = at + 16;
    /* A deleted library has lost its folder, where it may look for others. */
    bool there = is_file(LIBRARY_FILE, path) && !strpbrk(path, ": ");
    int folder = there || !strrchr(path, '/') ? 0 : (int)(strrchr(path, '/') - path);
    char *libraries =
        alloc_printf("LD_LIBRARY_PATH=%s%s%.*s", search, *search && folder ? ":" : "", folder, path);
    char *preload = there ? alloc_printf("LD_PRELOAD=%s", path)
                          : alloc_printf("LD_PRELOAD=/proc/self/fd/%d", LIBRARY_FILE);
    *VEC_PUSH(environment) = libraries;
    if (is_library)
        *VEC_PUSH(environment) = preload;
    else if (image_address(lesson->image, "main") && image_address(lesson->image, "_start"))
        stop = (int64_t)(image_address(lesson->image, "main") - image_address(lesson->image, "_start"));
    *VEC_PUSH(environment) = NULL;
    fcntl(HELPER_SOCKET, F_SETFD, FD_CLOEXEC);
    bool started = puppet_start(&lesson->main, PROGRAM_FILE, environment.at, stop);
    free(libraries);
    free(preload);
    VEC_FREE(environment);
    return started;
}

static bool find_base(struct lesson *lesson, const struct survey *survey)
{
    struct stat file;
    struct maps maps;
    bool found = false;

    if (fstat(LIBRARY_FILE, &file) || lesson_maps(lesson, &maps))
        return false;
    for (const struct mapping *at = maps.list.at; !found && at < maps.list.at + maps.list.count; at++) {
        found = at->executable && at->inode == file.st_ino;
        lesson->base = at->start - at->offset + survey->code.offset - survey->code.address;
    }
    maps_free(&maps);
    return found;
}

static void find_predefined(struct lesson *lesson)
{
    static const char *const symbols[] = {[KNOWN_WORLD] = "ompi_mpi_comm_world",
                                          [KNOWN_COMM_NULL] = "ompi_mpi_comm_null",
                                          [KNOWN_REQUEST_NULL] = "ompi_request_null",
                                          [KNOWN_NO_OP] = "ompi_mpi_op_no_op",
                                          [KNOWN_SELF_PROC] = "ompi_proc_local_proc"};

    for (size_t i = 0; lesson->layout->abi == ABI_OPENMPI && i < COUNT_OF(symbols); i++)
        if (symbols[i])
            lesson->layout->known[i] = lesson_anchor(lesson, symbols[i]);
}

/* "MPICH Version:\t4.0.2\n..." becomes "MPICH 4.0.2". */
static void tidy_version(char *version)
{
    static const char label[] = "Version:";

    version[strcspn(version, ",\n")] = '\0';
    char *at = strstr(version, label);
    if (at) {
        const char *number = at + strlen(label);
        number += strspn(number, " \t");
        memmove(at, number, strlen(number) + 1);
    }
}

static bool begin(struct lesson *lesson)
{
    enum abi abi = lesson->layout->abi;
    char *version = lesson->learned->version;
    uint64_t text = lesson_store(lesson, NULL, VERSION_BYTES), out = lesson_store(lesson, NULL, 8);

    if (MPI(lesson, "Get_library_version", text, out))
        puppet_read(&lesson->main, text, version, sizeof lesson->learned->version - 1);
    tidy_version(version);
    if (!MPI(lesson, "Init", 0, 0) && !MPI(lesson, "Init_thread", 0, 0, 0, out))
        return false;
    lesson->main.timeout_s = CALL_TIMEOUT_S;
    lesson->world = lesson_resolve(lesson, lesson->layout->known[KNOWN_WORLD]);
    lesson->byte = abi == ABI_MPICH ? 0x4c00010d : 0x247;
    lesson->info_null = abi == ABI_MPICH ? 0x1c000000 : 0x130;
    uint64_t errors_return = abi == ABI_MPICH ? 0x54000001 : 0x143;
    if (abi == ABI_OPENMPI) {
        lesson->byte = lesson_resolve(lesson, lesson_anchor(lesson, "ompi_mpi_byte"));
        lesson->info_null = lesson_resolve(lesson, lesson_anchor(lesson, "ompi_mpi_info_null"));
        errors_return = lesson_resolve(lesson, lesson_anchor(lesson, "ompi_mpi_errors_return"));
    } else {
        MPI(lesson, "Comm_set_errhandler", lesson->world + 1, errors_return); /* MPI_COMM_SELF */
    }
    MPI(lesson, "Comm_set_errhandler", lesson->world, errors_return);
    return true;
}

int learn_task(void)
{
    static void (*const lessons[])(struct lesson *) = {
        learn_types,      learn_comms,          learn_requests,   learn_leftovers,
        learn_persistent, learn_free_functions, learn_topologies, learn_windows};
    static struct learned learned;
    static struct survey survey;
    struct lesson lesson = {
        .image = image_open(LIBRARY_FILE), .learned = &learned, .layout = &learned.layout};
    size_t bytes = 0;
    char *request = helper_receive(HELPER_SOCKET, REQUEST_LIMIT, &bytes, NULL, -1);

    if (request && lesson.image) {
        survey_image(&survey, lesson.image);
        abi_describe(lesson.layout, survey.abi);
        find_predefined(&lesson);
        helper_send(HELPER_SOCKET, &learned, sizeof learned, -1, -1);
        learned.started = start_puppet(&lesson, request, bytes, survey.is_library) &&
                          find_base(&lesson, &survey) && begin(&lesson);
    }
    for (size_t i = 0; learned.started && lesson.main.pid && i < COUNT_OF(lessons); i++) {
        int64_t start_ns = clock_now_ns();
        lessons[i](&lesson);
        puppet_kill(&lesson.copy);
        log_debug("calibration: lesson %zu took %lld ms", i + 1, (clock_now_ns() - start_ns) / NS_PER_MS);
        helper_send(HELPER_SOCKET, &learned, sizeof learned, -1, -1);
    }
    learned.finished = 1;
    free(request);
    return helper_send(HELPER_SOCKET, &learned, sizeof learned, -1, -1) != 0;
}
