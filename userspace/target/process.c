#include "target/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

#define TEXT_LIMIT (8 << 20)

/* The kernel escapes line breaks in the process name, so a name cannot forge a field. */
static const char *status_field(const char *status, const char *field)
{
    const char *found = strstr(status, field);

    return found ? found + strlen(field) : "";
}

/* The real id; *mixed is set if the effective or saved one differs. */
static unsigned read_ids(const char *text, bool *mixed)
{
    char *end;
    unsigned long real = strtoul(text, &end, 10);

    for (int i = 0; i < 2; i++)
        *mixed |= strtoul(end, &end, 10) != real;
    return (unsigned)real;
}

static int read_status(struct process *process)
{
    char *status = io_read_file(process->dir_fd, "status", TEXT_LIMIT, NULL);
    struct stat memory;

    if (!status)
        return -ESRCH;
    bool ended = *status_field(status, "\nState:\t") == 'Z';
    process->parent = (pid_t)strtol(status_field(status, "\nPPid:"), NULL, 10);
    process->seccomp = strtol(status_field(status, "\nSeccomp:"), NULL, 10) != 0;
    process->owner.uid = read_ids(status_field(status, "\nUid:"), &process->secure);
    process->owner.gid = read_ids(status_field(status, "\nGid:"), &process->secure);
    const char *groups = status_field(status, "\nGroups:\t");
    for (char *end; *groups >= '0' && *groups <= '9' && process->owner.group_count < OWNER_MAX_GROUPS;
         groups = end + (*end == ' '))
        process->owner.groups[process->owner.group_count++] = (gid_t)strtoul(groups, &end, 10);
    free(status);
    /* The kernel gives the files of a process that is not dumpable to root. */
    if (ended || fstatat(process->dir_fd, "mem", &memory, 0) != 0)
        return -ESRCH;
    process->secure |= memory.st_uid != process->owner.uid;
    return 0;
}

static int read_stat(struct process *process)
{
    char *stat = io_read_file(process->dir_fd, "stat", 4096, NULL);
    const char *name = stat ? strchr(stat, '(') : NULL;
    const char *field = stat ? strrchr(stat, ')') : NULL;

    if (name && field)
        snprintf(process->name, sizeof process->name, "%.*s", (int)(field - name - 1), name + 1);
    for (int number = 2; field && number < 22; number++)
        field = strchr(field + 1, ' ');
    if (field)
        process->start_ticks = strtoll(field, NULL, 10);
    free(stat);
    return field ? 0 : -ESRCH;
}

int process_open(struct process *process, pid_t pid)
{
    char path[32];

    *process = (struct process){.pid = pid, .dir_fd = -1};
    process->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (process->pidfd < 0)
        return errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
    snprintf(path, sizeof path, "/proc/%d", pid);
    process->dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Alive after both were opened: so both are the same process. */
    if (process->dir_fd < 0 || read_status(process) || read_stat(process) || !process_is_alive(process)) {
        process_close(process);
        return -ESRCH;
    }
    return 0;
}

void process_close(struct process *process)
{
    io_close(&process->pidfd);
    io_close(&process->dir_fd);
    free(process->environment);
    process->environment = NULL;
}

bool process_is_alive(const struct process *process)
{
    struct pollfd ended = {.fd = process->pidfd, .events = POLLIN};

    return poll(&ended, 1, 0) <= 0;
}

bool process_has_changed(struct process *process)
{
    char *status = io_read_file(process->dir_fd, "status", TEXT_LIMIT, NULL);

    if (!status)
        return false;
    int64_t library_kb = strtoll(status_field(status, "\nVmLib:"), NULL, 10);
    bool seccomp = strtol(status_field(status, "\nSeccomp:"), NULL, 10) != 0;
    bool changed = library_kb != process->library_kb || seccomp != process->seccomp;
    process->library_kb = library_kb;
    process->seccomp = seccomp;
    free(status);
    return changed;
}

const char *process_getenv(struct process *process, const char *name)
{
    size_t length = strlen(name);

    if (!process->environment)
        process->environment =
            io_read_file(process->dir_fd, "environ", TEXT_LIMIT, &process->environment_bytes);
    for (size_t at = 0; process->environment && at < process->environment_bytes;) {
        const char *entry = process->environment + at;
        if (!strncmp(entry, name, length) && entry[length] == '=')
            return entry + length + 1;
        at += strlen(entry) + 1;
    }
    return NULL;
}

char *process_arguments(const struct process *process, size_t *bytes)
{
    return io_read_file(process->dir_fd, "cmdline", 1 << 16, bytes);
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static bool is_interpreter(const char *path)
{
    static const char *const names[] = {"python", "pypy",  "perl",   "ruby", "julia", "Rscript", "R",
                                        "lua",    "tclsh", "octave", "node", "bash",  "sh",      "dash"};
    const char *name = base_name(path);

    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if (!strncmp(name, names[i], length) && !name[length + strspn(name + length, "0123456789.")])
            return true;
    }
    return false;
}

/* The first argument that is not an option; "python -m mpi4py app.py" runs app.py. NULL if there is none. */
static const char *script_of(const char *arguments, size_t bytes)
{
    if (!is_interpreter(arguments))
        return NULL;
    for (const char *at = arguments + strlen(arguments) + 1; at < arguments + bytes; at += strlen(at) + 1) {
        if (!strcmp(at, "-c"))
            return NULL;
        if (*at && *at != '-' && strcmp(at, "mpi4py") != 0)
            return at;
    }
    return NULL;
}

bool process_is_called(const struct process *process, const char *name)
{
    char program[PATH_MAX] = "";
    size_t bytes = 0;

    name = base_name(name);
    if (!strcmp(process->name, name))
        return true;
    if (readlinkat(process->dir_fd, "exe", program, sizeof program - 1) > 0 &&
        !strcmp(base_name(program), name))
        return true;
    char *arguments = process_arguments(process, &bytes);
    const char *script = arguments ? script_of(arguments, bytes) : NULL;
    bool called =
        arguments && (!strcmp(base_name(arguments), name) || (script && !strcmp(base_name(script), name)));
    free(arguments);
    return called;
}

char *process_title(const struct process *process)
{
    size_t bytes = 0;
    char *arguments = process_arguments(process, &bytes);
    const char *script = arguments ? script_of(arguments, bytes) : NULL;
    char *title = alloc_printf("%.255s", script                    ? base_name(script)
                                         : arguments && *arguments ? base_name(arguments)
                                                                   : process->name);

    free(arguments);
    return title;
}

int process_open_memory(const struct process *process)
{
    int fd = openat(process->dir_fd, "mem", O_RDONLY | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

void process_each(void (*visit)(void *context, pid_t pid), void *context)
{
    DIR *proc = opendir("/proc");
    pid_t self = getpid();

    if (!proc)
        return;
    for (struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != self)
            visit(context, pid);
    }
    closedir(proc);
}

static bool shares(const struct process *process, const char *its_path, const char *our_path)
{
    struct stat its, ours;

    return !fstatat(process->dir_fd, its_path, &its, 0) && !stat(our_path, &ours) &&
           its.st_dev == ours.st_dev && its.st_ino == ours.st_ino;
}

bool process_shares_our_files(const struct process *process)
{
    return shares(process, "ns/mnt", "/proc/self/ns/mnt") && shares(process, "root", "/");
}
