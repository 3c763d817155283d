#include "target/cell.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

#define EXECUTE_LIMIT_S 60
#define CPU_LIMIT_S 300
#define MEMORY_LIMIT (8ULL << 30)

static bool is_ours(int fd, const char *our_path)
{
    struct stat theirs, ours;

    return !fstat(fd, &theirs) && !stat(our_path, &ours) && theirs.st_dev == ours.st_dev &&
           theirs.st_ino == ours.st_ino;
}

static int isolate(void)
{
    if (unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWPID) ||
        mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))
        return -errno;
    /* Open MPI will not start without a loopback interface. */
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        ioctl(fd, SIOCSIFFLAGS, &loopback);
    io_close(&fd);
    return 0;
}

/* A process that has ended has no view left: the helper then keeps ours. */
static int adopt_view(int process_folder, bool isolated)
{
    int mounts = openat(process_folder, "ns/mnt", O_RDONLY | O_CLOEXEC);
    int root = openat(process_folder, "root", O_PATH | O_CLOEXEC);
    int cwd = openat(process_folder, "cwd", O_PATH | O_CLOEXEC);
    int err = 0;

    if (mounts >= 0 && !is_ours(mounts, "/proc/self/ns/mnt") && setns(mounts, CLONE_NEWNS))
        err = -errno;
    if (!err && root >= 0 && !is_ours(root, "/") && (fchdir(root) || chroot(".")))
        err = -errno;
    if (!err && (cwd < 0 || fchdir(cwd)) && chdir("/"))
        err = -errno;
    /* Last, because unshare carries root and working folder over into the new mounts. */
    if (!err && isolated)
        err = isolate();
    io_close(&mounts);
    io_close(&root);
    io_close(&cwd);
    return err;
}

/* Uid 0 needs no capability to write the host's settings. Only the folders of processes stay writable. */
static int seal_proc(void)
{
    DIR *proc = opendir("/proc");
    int err = proc ? 0 : -errno;

    for (const struct dirent *entry; proc && !err && (entry = readdir(proc));) {
        char path[sizeof "/proc/" + sizeof entry->d_name];
        snprintf(path, sizeof path, "/proc/%s", entry->d_name);
        if (*entry->d_name == '.' || isdigit((unsigned char)*entry->d_name) || entry->d_type == DT_LNK)
            continue;
        if (mount(path, path, NULL, MS_BIND, NULL) ||
            mount(NULL, path, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL))
            err = -errno;
    }
    if (proc)
        closedir(proc);
    return err;
}

/*
 * Returns in the first process of the new PID namespace, whose death ends all others there. The parent stays
 * outside, with privilege and out of the user's reach, to enforce the time limit and to notice the tracer's
 * end.
 */
static int become_first_process(void)
{
    pid_t child = fork();

    if (child < 0)
        return -errno;
    if (child > 0) {
        struct pollfd ends[] = {{.fd = HELPER_SOCKET, .events = POLLRDHUP},
                                {.fd = (int)syscall(SYS_pidfd_open, child, 0), .events = POLLIN}};
        poll(ends, COUNT_OF(ends), EXECUTE_LIMIT_S * 1000);
        kill(child, SIGKILL);
        _exit(0);
    }
    /* Read-only, since a library's constructor might otherwise overwrite the running job's files. */
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID};
    if (syscall(SYS_mount_setattr, AT_FDCWD, "/", AT_RECURSIVE, &read_only, sizeof read_only) ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV, NULL) ||
        mount("tmpfs", CELL_SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV, "size=4g,mode=1777"))
        return -errno;
    /* Transports read the host's interfaces from here, and would then fail to open them. */
    mount("sysfs", "/sys", "sysfs", MS_RDONLY | MS_NOSUID | MS_NODEV, NULL);
    return seal_proc();
}

/* In a user namespace the code could mount afresh what is read-only here. Keyrings know no namespace. */
static int forbid_ways_out(void)
{
    const struct scmp_arg_cmp new_user = SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER);
    /* clone3 hides its flags from a filter; glibc then uses clone. */
    const int absent[] = {SCMP_SYS(clone3), SCMP_SYS(keyctl), SCMP_SYS(add_key), SCMP_SYS(request_key)};
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int err = filter ? 0 : -ENOMEM;

    err = err ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(unshare), 1, new_user);
    err = err ?: seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1, new_user);
    for (size_t i = 0; !err && i < COUNT_OF(absent); i++)
        err = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), absent[i], 0);
    err = err ?: seccomp_load(filter);
    seccomp_release(filter);
    return err;
}

static int allow_calls(scmp_filter_ctx filter, const char *list)
{
    char *names = alloc_string(list), *rest = names;
    int err = 0;

    for (const char *name; !err && (name = strsep(&rest, " "));)
        err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, seccomp_syscall_resolve_name(name), 0);
    free(names);
    return err;
}

static int filter_calls(bool tracing)
{
    static const char reading[] =
        "read pread64 readv write writev lseek close fstat newfstatat stat lstat statx readlink readlinkat "
        "access faccessat faccessat2 getdents64 getcwd fcntl dup mmap munmap mremap mprotect madvise brk "
        "futex "
        "poll ppoll sendmsg recvmsg recvfrom getrandom getpid gettid sysinfo clock_gettime clock_nanosleep "
        "rt_sigprocmask rt_sigaction rt_sigreturn sigaltstack restart_syscall exit exit_group";
    /* The child that runs the user's code makes no system call at all: its tracer steps over them. */
    static const char tracer[] = "ptrace clone fork wait4 waitid kill tgkill prctl arch_prctl rseq getppid "
                                 "set_robust_list setitimer alarm process_vm_readv process_vm_writev "
                                 "memfd_create ftruncate pwrite64 pipe2 close_range";
    const struct scmp_arg_cmp read_only =
        SCMP_A2(SCMP_CMP_MASKED_EQ, O_ACCMODE | O_CREAT | O_TRUNC, O_RDONLY);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
    int err = filter ? seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(openat), 1, read_only) : -ENOMEM;

    if (!err)
        err = allow_calls(filter, reading);
    if (!err && tracing)
        err = allow_calls(filter, tracer);
    if (!err)
        err = seccomp_load(filter);
    seccomp_release(filter);
    return err;
}

/* With --verbose a helper writes to our terminal; it must not be able to read what is typed there. */
static void make_terminal_write_only(void)
{
    int fd = isatty(STDERR_FILENO) ? open("/proc/self/fd/2", O_WRONLY | O_NOCTTY) : -1;

    if (fd >= 0)
        dup2(fd, STDERR_FILENO);
    io_close(&fd);
}

static void limit_resources(void)
{
    /* The limit on time ends a helper that loops on a bad file after the tracer was killed. */
    setrlimit(RLIMIT_CPU, &(struct rlimit){CPU_LIMIT_S, CPU_LIMIT_S});
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
#ifndef __SANITIZE_ADDRESS__ /* whose shadow memory alone is larger */
    setrlimit(RLIMIT_DATA, &(struct rlimit){MEMORY_LIMIT, MEMORY_LIMIT});
#endif
    /* The tracer's raised priority is not for users' code. */
    sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
    if (getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
}

int cell_enter(enum helper_cell cell, const struct owner *owner, int process_folder)
{
    make_terminal_write_only();
    int err = adopt_view(process_folder, cell == CELL_EXECUTE);

    closefrom(process_folder);
    if (!err && cell == CELL_EXECUTE)
        err = become_first_process();
    limit_resources();
    /* A user's code does not get the priority that stuck takes. */
    if (cell == CELL_EXECUTE && getpriority(PRIO_PROCESS, 0) < 0)
        setpriority(PRIO_PROCESS, 0, 0);
    if (!err)
        err = owner_become(owner, true);
    /* The change of user has cleared this flag, and without it a child's memory is closed to its tracer. */
    if (!err && cell != CELL_READ)
        prctl(PR_SET_DUMPABLE, 1);
    if (!err && cell == CELL_EXECUTE)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (!err)
        err = cell == CELL_EXECUTE ? forbid_ways_out() : filter_calls(cell == CELL_SHADOW);
    return err;
}
