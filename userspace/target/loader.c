#include "target/loader.h"

#include <fnmatch.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "target/maps.h"

#define SYSCALL_STOP (SIGTRAP | 0x80)
#define INTERRUPT_STOP (SIGTRAP | PTRACE_EVENT_STOP << 8)
#define MOST_STOPS 200000 /* a library takes some dozens */

static bool is_in_loader(const struct maps *maps, pid_t tid)
{
    struct user_regs_struct registers;
    const struct mapping *code =
        ptrace(PTRACE_GETREGS, tid, NULL, &registers) ? NULL : maps_find(maps, registers.rip);

    return code && !fnmatch("ld?(-*).so*", mapping_name(code), FNM_EXTMATCH);
}

/* A stop is only looked at: a signal that caused it must still be delivered when we let go. */
static int stop_of(pid_t tid)
{
    siginfo_t stop = {0};

    if (waitid(P_PID, (id_t)tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) || stop.si_code != CLD_TRAPPED)
        return 0;
    return stop.si_status;
}

bool loader_finish(pid_t pid, pid_t tid)
{
    struct process process;
    struct maps maps = {0};
    int stops = 0;

    if (process_open(&process, pid))
        return false;
    /* Without this option, our end would leave a SIGTRAP to a thread that stands at a system call. */
    if (!maps_read(&maps, &process) && !ptrace(PTRACE_SETOPTIONS, tid, NULL, PTRACE_O_TRACESYSGOOD))
        for (int stop = stop_of(tid);
             (stop == SYSCALL_STOP || stop == INTERRUPT_STOP) && stops < MOST_STOPS &&
             is_in_loader(&maps, tid) && !ptrace(PTRACE_SYSCALL, tid, NULL, NULL);
             stop = stop_of(tid))
            stops++;
    maps_free(&maps);
    process_close(&process);
    return stops;
}
