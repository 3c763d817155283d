/* floor LIBRARY P[,P...]: the least that tracing can cost, an empty entry and return probe on Send and Recv.
 */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>

#include "collect/features.h"
#include "collect/probes.h"
#include "mpi/functions.h"
#include "target/process.h"
#include "target/survey.h"

int main(int argc, char **argv)
{
    static const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                              {.code = BPF_JMP | BPF_EXIT}};
    static struct survey survey;
    LIBBPF_OPTS(bpf_prog_load_opts, options,
                .expected_attach_type =
                    (enum bpf_attach_type)(features_use_multi() ? PROBES_MULTI_ATTACH_TYPE : 0));
    struct probe_point points[SURVEY_MAX_POINTS];
    struct probe_request request = {.file = argc == 3 ? open(argv[1], O_RDONLY | O_CLOEXEC) : -1,
                                    .points = points};
    struct image *image = request.file < 0 ? NULL : image_open(request.file);
    struct probes probes = {0};
    struct process process;

    if (!image || process_open(&process, (pid_t)strtol(argv[2], NULL, 10))) {
        fputs("Usage: floor LIBRARY P[,P...]\n", stderr);
        return 2;
    }
    survey_image(&survey, image);
    for (const struct survey_point *at = survey.points; at < survey.points + survey.count; at++)
        if ((at->function == FN_Send || at->function == FN_Recv) && at->emulated)
            points[request.count++] = (struct probe_point){at->offset, 0};
    request.program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", nothing, COUNT_OF(nothing), &options);
    int err = !request.count;
    for (const char *pid; !err && (pid = strsep(&argv[2], ","));) {
        request.pid = (pid_t)strtol(pid, NULL, 10);
        request.at_return = false;
        err = probes_attach(&probes, &request);
        request.at_return = true;
        err = err ?: probes_attach(&probes, &request);
    }
    if (err) {
        fputs("floor: cannot attach; run it as root\n", stderr);
        return 1;
    }
    fputs("floor: ready\n", stderr);
    return poll(&(struct pollfd){.fd = process.pidfd, .events = POLLIN}, 1, -1) != 1;
}
