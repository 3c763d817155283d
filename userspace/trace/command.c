#include "trace/command.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/log.h"
#include "base/owner.h"

#define NOT_FOUND 127
#define NOT_RUNNABLE 126

static void become_caller(void)
{
    struct owner caller;

    if (!owner_of_caller(&caller))
        return;
    const struct passwd *user = getpwuid(caller.uid);
    if (user) {
        setenv("HOME", user->pw_dir, 1);
        setenv("USER", user->pw_name, 1);
        setenv("LOGNAME", user->pw_name, 1);
    }
    int err = owner_become(&caller, false);
    if (err) {
        log_error("cannot become the user who called sudo: %s", strerror(-err));
        _exit(NOT_RUNNABLE);
    }
}

bool command_prepare(struct command *command, char **argv, const char *variable, const char *value)
{
    int ends[2];
    char go;

    *command = (struct command){.pid = pipe2(ends, O_CLOEXEC) ? -1 : fork(), .pidfd = -1, .go = -1};
    if (command->pid < 0) {
        log_error("cannot start %s: %s", argv[0], strerror(errno));
        return false;
    }
    if (command->pid) {
        close(ends[0]);
        command->go = ends[1];
        command->pidfd = (int)syscall(SYS_pidfd_open, command->pid, 0);
        return true;
    }
    close(ends[1]);
    become_caller();
    if (read(ends[0], &go, 1) != 1)
        _exit(1);
    setenv(variable, value, 1);
    execvp(argv[0], argv);
    int err = errno;
    log_error("cannot run %s: %s%s", argv[0], strerror(err),
              err == ENOENT && getenv("SUDO_UID")
                  ? ". sudo resets PATH: give the full path, or use `sudo -E env PATH=\"$PATH\" mpitrace-bpf`"
                  : "");
    _exit(err == ENOENT ? NOT_FOUND : NOT_RUNNABLE);
}

void command_start(struct command *command)
{
    io_write_all(command->go, "", 1);
    io_close(&command->go);
}

int command_finish(struct command *command)
{
    siginfo_t end = {0};

    io_close(&command->go);
    while (waitid(P_PID, (id_t)command->pid, &end, WEXITED | __WNOTHREAD) && errno == EINTR)
        ;
    io_close(&command->pidfd);
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}
