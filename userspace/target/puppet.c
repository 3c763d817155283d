#include "target/puppet.h"

#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

#define START_TIMEOUT_S 20
#define RED_ZONE 4096
#define RETURN_ADDRESS 0x10 /* never mapped: a call ends with a fault there */

static const uint8_t system_call[] = {0x0f, 0x05, 0xcc}, breakpoint = 0xcc;

size_t puppet_read(const struct puppet *puppet, uint64_t address, void *data, size_t bytes)
{
    ssize_t done = pread(puppet->memory, data, bytes, (off_t)address);

    done = done < 0 ? 0 : done;
    memset((char *)data + done, 0, bytes - (size_t)done);
    return (size_t)done;
}

bool puppet_write(const struct puppet *puppet, uint64_t address, const void *data, size_t bytes)
{
    return pwrite(puppet->memory, data, bytes, (off_t)address) == (ssize_t)bytes;
}

uint64_t puppet_word(const struct puppet *puppet, uint64_t address)
{
    uint64_t value;

    puppet_read(puppet, address, &value, sizeof value);
    return value;
}

int32_t puppet_int(const struct puppet *puppet, uint64_t address)
{
    return (int32_t)puppet_word(puppet, address);
}

void puppet_kill(struct puppet *puppet)
{
    if (puppet->pid <= 0)
        return;
    kill(puppet->pid, SIGKILL);
    io_close(&puppet->memory);
    puppet->pid = 0;
}

static void on_alarm(int signal)
{
    (void)signal;
}

/* The signal that stopped it; 0 if it ended or the time ran out. */
static int await_stop(const struct puppet *puppet)
{
    int status = 0;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    alarm((unsigned)puppet->timeout_s);
    bool stopped = waitpid(puppet->pid, &status, __WALL) == puppet->pid && WIFSTOPPED(status);
    alarm(0);
    return stopped ? WSTOPSIG(status) : 0;
}

/* Runs until a trap or a fault, and returns which. */
static int resume(struct puppet *puppet)
{
    for (long signal = 0; !ptrace(PTRACE_CONT, puppet->pid, NULL, signal);) {
        signal = await_stop(puppet);
        if (!signal || signal == SIGTRAP || signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT ||
            signal == SIGILL || signal == SIGFPE) {
            ptrace(PTRACE_GETREGS, puppet->pid, NULL, &puppet->last);
            return (int)signal;
        }
    }
    return 0;
}

static int open_proc(const struct puppet *puppet, const char *name, int flags)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/%s", puppet->pid, name);
    return open(path, flags | O_CLOEXEC);
}

static uint64_t entry_point(const struct puppet *puppet)
{
    int fd = open_proc(puppet, "auxv", O_RDONLY);
    Elf64_auxv_t item = {0};

    while (!io_read_all(fd, &item, sizeof item) && item.a_type != AT_ENTRY)
        ;
    io_close(&fd);
    return item.a_type == AT_ENTRY ? item.a_un.a_val : 0;
}

static int begin_system_call(struct puppet *puppet, long number, uint64_t second, uint64_t third,
                             uint64_t fourth)
{
    struct user_regs_struct registers = puppet->rest;

    registers.rip = puppet->entry;
    registers.rax = (uint64_t)number;
    registers.rdi = registers.r9 = 0;
    registers.rsi = second;
    registers.rdx = third;
    registers.r10 = fourth;
    registers.r8 = (uint64_t)-1;
    return ptrace(PTRACE_SETREGS, puppet->pid, NULL, &registers) ? 0 : resume(puppet);
}

bool puppet_start(struct puppet *puppet, int program, char *const *environment, int64_t stop_after_entry)
{
    *puppet = (struct puppet){.pid = fork(), .memory = -1, .timeout_s = START_TIMEOUT_S};
    if (!puppet->pid) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        fexecve(program, (char *[]){"mpitrace-bpf-calibration", NULL}, environment);
        _exit(1);
    }
    bool ready = puppet->pid > 0 && await_stop(puppet) == SIGTRAP;
    if (ready) {
        ptrace(PTRACE_SETOPTIONS, puppet->pid, NULL, PTRACE_O_EXITKILL);
        puppet->memory = open_proc(puppet, "mem", O_RDWR);
        puppet->entry = entry_point(puppet);
        ready = puppet_write(puppet, puppet->entry + stop_after_entry, &breakpoint, 1) &&
                resume(puppet) == SIGTRAP;
    }
    puppet->rest = puppet->last;
    puppet->rest.orig_rax = (uint64_t)-1;
    /* The entry point's code has had its turn, so system calls can be made there. */
    ready = ready && puppet_write(puppet, puppet->entry, system_call, sizeof system_call) &&
            begin_system_call(puppet, SYS_mmap, PUPPET_SCRATCH_BYTES, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS) == SIGTRAP;
    puppet->scratch = puppet->last.rax;
    if (!ready)
        puppet_kill(puppet);
    return ready;
}

bool puppet_fork(struct puppet *puppet, struct puppet *copy)
{
    unsigned long child = 0;

    *copy = *puppet;
    copy->pid = 0;
    copy->memory = -1;
    if (!puppet->pid)
        return false;
    ptrace(PTRACE_SETOPTIONS, puppet->pid, NULL, PTRACE_O_EXITKILL | PTRACE_O_TRACEFORK);
    bool forked = begin_system_call(puppet, SYS_fork, 0, 0, 0) == SIGTRAP &&
                  puppet->last.rip == puppet->entry + 2 &&
                  !ptrace(PTRACE_GETEVENTMSG, puppet->pid, NULL, &child) && resume(puppet) == SIGTRAP;
    ptrace(PTRACE_SETOPTIONS, puppet->pid, NULL, PTRACE_O_EXITKILL);
    copy->pid = (pid_t)child;
    if (forked && await_stop(copy))
        copy->memory = open_proc(copy, "mem", O_RDWR);
    if (copy->memory < 0)
        puppet_kill(copy);
    return copy->pid > 0;
}

bool puppet_call(struct puppet *puppet, uint64_t function, const uint64_t *arguments, size_t count,
                 uint64_t *result)
{
    struct user_regs_struct registers = puppet->rest;
    unsigned long long *const holders[] = {&registers.rdi, &registers.rsi, &registers.rdx,
                                           &registers.rcx, &registers.r8,  &registers.r9};
    uint64_t stack[PUPPET_MAX_ARGUMENTS] = {RETURN_ADDRESS};

    if (!puppet->pid || count > PUPPET_MAX_ARGUMENTS)
        return false;
    for (size_t i = 0; i < count; i++)
        if (i < COUNT_OF(holders))
            *holders[i] = arguments[i];
        else
            stack[1 + i - COUNT_OF(holders)] = arguments[i];
    registers.rsp = ((registers.rsp - RED_ZONE) & ~15ULL) - 8;
    registers.rip = function;
    registers.rax = 0;
    bool returned = puppet_write(puppet, registers.rsp, stack, sizeof stack) &&
                    !ptrace(PTRACE_SETREGS, puppet->pid, NULL, &registers) && resume(puppet) == SIGSEGV &&
                    puppet->last.rip == RETURN_ADDRESS;
    if (!returned)
        puppet_kill(puppet);
    *result = puppet->last.rax;
    return returned;
}
