/* For LD_PRELOAD: puts the wall clock CLOCK_AHEAD_S seconds ahead. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now)
{
    const char *ahead = getenv("CLOCK_AHEAD_S");
    int status = (int)syscall(SYS_clock_gettime, clock, now);

    if (!status && ahead && clock == CLOCK_REALTIME)
        now->tv_sec += strtol(ahead, NULL, 10);
    return status;
}
