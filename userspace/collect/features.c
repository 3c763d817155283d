#include "collect/features.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "collect/probes.h"

#define URETPROBE_SYSCALL 335
#define NEWER_KERNEL "Use Linux 5.15 or later, or a vendor's kernel with its BPF features, such as RHEL 9's."

/* A probe program that calls a helper, unless that is 0. A descriptor or a negative errno. */
static int load_program(bool multi, int helper)
{
    LIBBPF_OPTS(bpf_prog_load_opts, options,
                .expected_attach_type = (enum bpf_attach_type)(multi ? PROBES_MULTI_ATTACH_TYPE : 0));
    const struct bpf_insn code[] = {{.code = BPF_JMP | BPF_CALL, .imm = helper},
                                    {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
                                    {.code = BPF_JMP | BPF_EXIT}};

    return bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", code + !helper, COUNT_OF(code) - !helper,
                         &options);
}

static bool opened(int fd)
{
    bool valid = fd >= 0;

    io_close(&fd);
    return valid;
}

static bool try_architecture(struct feature *feature)
{
    struct utsname system;

    (void)feature;
    return !uname(&system) && !strcmp(system.machine, "x86_64");
}

static bool try_privileges(struct feature *feature)
{
    int program = load_program(false, 0);

    if (program < 0 && program != -EPERM && program != -EACCES) {
        feature->cause = "This kernel cannot run BPF programs on probes.";
        feature->cure = "Use a kernel built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS.";
    }
    return opened(program);
}

static bool try_btf(struct feature *feature)
{
    (void)feature;
    if (!access("/sys/kernel/btf/vmlinux", R_OK))
        return true;
    /* libbpf also knows where distributions put a vmlinux file. */
    libbpf_print_fn_t print = libbpf_set_print(NULL);
    struct btf *types = btf__load_vmlinux_btf();
    bool found = types != NULL;
    libbpf_set_print(print);
    btf__free(types);
    return found;
}

static bool try_ring_buffer(struct feature *feature)
{
    (void)feature;
    return opened(bpf_map_create(BPF_MAP_TYPE_RINGBUF, NULL, 0, 0, (uint32_t)getpagesize(), NULL));
}

static bool try_cookies(struct feature *feature)
{
    (void)feature;
    return opened(load_program(false, BPF_FUNC_get_attach_cookie));
}

/* A folder cannot be probed, so this attaches nothing: the error tells how far the kernel got. */
static int multi_error(pid_t pid)
{
    const struct probe_point point = {0};
    struct probe_request request = {
        .program = load_program(true, 0), .pid = pid, .points = &point, .count = 1};
    int link = request.program < 0 ? -ENOSYS : probes_link_multi(&request, "/");

    io_close(&request.program);
    return opened(link) ? 0 : link;
}

static bool try_multi(struct feature *feature)
{
    (void)feature;
    return multi_error(getpid()) == -EBADF;
}

/* The change that mended the filter also made the kernel refuse a negative PID, before it looks at the path.
 */
static bool try_multi_threads(struct feature *feature)
{
    feature->untried = !features_get(FEATURE_MULTI)->present;
    return !feature->untried && multi_error(-1) == -EINVAL;
}

static bool try_uprobes(struct feature *feature)
{
    if (features_use_multi())
        return true;
    int event = probes_open_event("/", 0, getpid(), false);
    if (event == -EACCES || event == -EPERM) {
        feature->cause = "Perf-event uprobes need CAP_SYS_ADMIN, which this process lacks.";
        feature->cure = "Run it with sudo; in a container, add that capability.";
    }
    return opened(event) || event == -EINVAL;
}

static __attribute__((noinline)) void probed_function(void)
{
    __asm__ volatile("nop");
}

static int find_file_offset(struct dl_phdr_info *program, size_t size, void *result)
{
    uint64_t address = (uintptr_t)probed_function - program->dlpi_addr;

    (void)size;
    for (int i = 0; i < program->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &program->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            *(uint64_t *)result = address - segment->p_vaddr + segment->p_offset;
    }
    return 1; /* the program itself comes first */
}

/* Like a container's, this filter refuses the system call that it does not know. */
static void return_under_filter(int socket)
{
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, URETPROBE_SYSCALL, 0, 1),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                                  BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    const struct sock_fprog filter = {COUNT_OF(rules), rules};
    char byte;

    if (read(socket, &byte, 1) != 1)
        _exit(1);
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
    probed_function();
    _exit(write(socket, &byte, 1) != 1);
}

static bool try_seccomp_return(struct feature *feature)
{
    struct probe_point point = {0};
    struct probes probes = {0};
    int pair[2];
    char byte = 0;

    feature->untried = features_obstacle() || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair);
    if (feature->untried)
        return false;
    pid_t child = fork();
    if (!child) {
        close(pair[0]);
        return_under_filter(pair[1]);
    }
    close(pair[1]);
    dl_iterate_phdr(find_file_offset, &point.offset);
    struct probe_request request = {.program = load_program(features_use_multi(), 0),
                                    .file = open("/proc/self/exe", O_RDONLY | O_CLOEXEC),
                                    .pid = child,
                                    .at_return = true,
                                    .points = &point,
                                    .count = 1};
    feature->untried = !point.offset || probes_attach(&probes, &request);
    bool survived =
        !feature->untried && send(pair[0], &byte, 1, MSG_NOSIGNAL) == 1 && !io_read_all(pair[0], &byte, 1);
    close(pair[0]);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        ;
    probes_close_async(&probes);
    io_close(&request.program);
    io_close(&request.file);
    return survived;
}

static struct {
    bool (*try)(struct feature *feature);
    struct feature feature;
} table[FEATURE_LIMIT] = {
    [FEATURE_ARCHITECTURE] = {try_architecture,
                              {"x86-64", true, .cause = "Tracing works on x86-64 only.",
                               .cure = "Trace on an x86-64 node. Recordings can be read anywhere."}},
    [FEATURE_PRIVILEGES] = {try_privileges,
                            {"privileges", true, .cause = "This process may not load BPF programs.",
                             .cure = "Run it with sudo. In a container, it needs CAP_BPF, CAP_PERFMON and a "
                                     "seccomp profile that allows bpf()."}},
    [FEATURE_BTF] = {try_btf,
                     {"kernel types (BTF)", true,
                      .cause = "The kernel does not describe its types in /sys/kernel/btf/vmlinux.",
                      .cure = "Mount /sys, or use a kernel built with CONFIG_DEBUG_INFO_BTF."}},
    [FEATURE_RING_BUFFER] = {try_ring_buffer,
                             {"BPF ring buffer", true, .cause = "The kernel has no BPF ring buffer.",
                              .cure = NEWER_KERNEL}},
    [FEATURE_COOKIES] = {try_cookies,
                         {"attach cookies", true,
                          .cause = "The kernel cannot tell a BPF program which of its probes was hit.",
                          .cure = NEWER_KERNEL}},
    [FEATURE_MULTI] = {try_multi,
                       {"uprobe_multi", false,
                        .cause =
                            "The kernel has no uprobe_multi links, so each probe is a perf event, which is "
                            "slow to detach.",
                        .cure = "Nothing is lost. Linux 6.10 and later detach at once."}},
    [FEATURE_MULTI_THREADS] = {try_multi_threads,
                               {"uprobe_multi for all threads", false,
                                .cause =
                                    "The kernel's uprobe_multi links see a process's first thread only, so "
                                    "each probe is a perf event, which is slow to detach.",
                                .cure = "Nothing is lost. Linux 6.10 and later detach at once."}},
    [FEATURE_UPROBES] = {try_uprobes,
                         {"uprobes", true, .cause = "The kernel offers no probes on programs.",
                          .cure = "Mount /sys, or use a kernel built with CONFIG_UPROBE_EVENTS."}},
    [FEATURE_SECCOMP_RETURN] = {try_seccomp_return,
                                {"return probes under seccomp", false,
                                 .cause = "On this kernel a return probe kills a process that has a seccomp "
                                          "filter, as most in containers do.",
                                 .cure = "Such processes are traced as with --entry-only. A kernel update "
                                         "mends it."}},
};

const struct feature *features_get(enum feature_id id)
{
    static bool known[FEATURE_LIMIT];
    struct feature *feature = &table[id].feature;

    if (known[id])
        return feature;
    known[id] = true;
    feature->untried = id > FEATURE_BTF && !features_get(FEATURE_PRIVILEGES)->present;
    feature->present = !feature->untried && table[id].try(feature);
    if (feature->untried) {
        feature->cause = "It could not be tried.";
        feature->cure = "See what else is missing.";
    }
    return feature;
}

const struct feature *features_obstacle(void)
{
    for (int id = 0; id < FEATURE_LIMIT; id++)
        if (table[id].feature.required && !features_get(id)->present)
            return &table[id].feature;
    return NULL;
}

bool features_use_multi(void)
{
    const char *wish = getenv("MPITRACE_BPF_PROBES");

    return !(wish && !strcmp(wish, "perf")) && features_get(FEATURE_MULTI_THREADS)->present;
}
