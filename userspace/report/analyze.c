#include "report/report.h"

static void analyze(void *analysis, const struct mpitrace_event *event)
{
    analysis_event(analysis, event);
}

struct analysis *report_attach(struct pipeline *pipeline, const struct analysis_options *options)
{
    struct analysis *analysis =
        analysis_new(input_job(pipeline->input), input_filter(pipeline->input), options);

    *VEC_PUSH(pipeline->analyzers) = (struct pipeline_analyzer){analyze, analysis};
    return analysis;
}

struct results *report_analyze(struct input *input, const struct analysis_options *options)
{
    struct pipeline pipeline = {.input = input};
    struct analysis *analysis = report_attach(&pipeline, options);

    input_rewind(input);
    pipeline_run(&pipeline);
    pipeline_free(&pipeline);
    return analysis_finish(analysis);
}
