#include "report/report.h"

struct results *report_analyze(struct input *input, const struct analysis_options *options)
{
    struct analysis *analysis = analysis_new(input_job(input), input_filter(input), options);
    const struct mpitrace_event *event;

    input_rewind(input);
    while ((event = input_next(input)))
        analysis_event(analysis, event);
    return analysis_finish(analysis);
}
