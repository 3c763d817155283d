#include "target/loader.h"

#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/stall.h"
#include "target/gate.h"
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

static void on_glance(int signal)
{
    (void)signal;
}

/* waitid has no timeout, so a timer interrupts it. */
static bool start_glances(timer_t *timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMIN};
    const struct timespec glance = {0, GATE_GLANCE_MS * NS_PER_MS};
    sigset_t signals;

    event._sigev_un._tid = gettid();
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = on_glance}, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
    if (timer_create(CLOCK_MONOTONIC, &event, timer))
        return false;
    timer_settime(*timer, 0, &(struct itimerspec){glance, glance}, NULL);
    return true;
}

/* A stop is only looked at: a signal that caused it must still be delivered when we let go. */
static int await_stop(pid_t tid)
{
    siginfo_t stop = {0};

    while (!stall_is_long() && waitid(P_PID, (id_t)tid, &stop, WSTOPPED | WEXITED | WNOWAIT | __WALL) &&
           errno == EINTR)
        ;
    return stop.si_code == CLD_TRAPPED ? stop.si_status : 0;
}

int loader_await_stop(pid_t tid)
{
    timer_t timer;
    bool timed = start_glances(&timer);
    int stop = await_stop(tid);

    if (timed)
        timer_delete(timer);
    return stop;
}

bool loader_finish(pid_t pid, pid_t tid)
{
    struct process process;
    struct maps maps = {0};
    int stops = 0;

    if (process_open(&process, pid))
        return false;
    timer_t timer;
    bool timed = start_glances(&timer);
    /* Without this option, our end would leave a SIGTRAP to a thread that stands at a system call. */
    if (!maps_read(&maps, &process) && !ptrace(PTRACE_SETOPTIONS, tid, NULL, PTRACE_O_TRACESYSGOOD))
        for (int stop = await_stop(tid);
             (stop == SYSCALL_STOP || stop == INTERRUPT_STOP) && stops < MOST_STOPS &&
             is_in_loader(&maps, tid) && !ptrace(PTRACE_SYSCALL, tid, NULL, NULL);
             stop = await_stop(tid))
            stops++;
    if (timed)
        timer_delete(timer);
    maps_free(&maps);
    process_close(&process);
    return stops;
}
