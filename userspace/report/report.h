/* The results of the analyses, for people and for programs. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "analysis/analysis.h"
#include "input/pipeline.h"

/* Adds the built-in analyses as an analyzer. */
struct analysis *report_attach(struct pipeline *pipeline, const struct analysis_options *options);
/* One whole pass over the input, with its filter. The results must be freed before the input is closed. */
struct results *report_analyze(struct input *input, const struct analysis_options *options);

/* A few plain sentences. They hold users' text as it is: escape it for the medium. */
struct finding {
    const char *kind; /* "culprit", "slow_link"...; notes have "note" */
    char *text;
    struct moment where;
};

struct findings {
    char *overview;            /* how the time divides */
    const char *all_clear;     /* in place of an empty list; NULL if nothing could have been found */
    VEC(struct finding) list;  /* what matters most comes first; empty for a healthy job */
    VEC(struct finding) notes; /* what the figures leave out */
};

void findings_make(struct findings *findings, const struct results *results);
void findings_free(struct findings *findings);

/* What `report --json` prints. docs/analysis.md lists the keys. */
json_t *report_json(const struct results *results);
/* rows is the most that a table gets; 0 for all. */
void report_print(FILE *out, const struct results *results, size_t rows);
