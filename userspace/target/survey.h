/* Finds an MPI library's functions, and where to probe each. Runs as a helper. */
#pragma once

#include "bpf/layout.h"
#include "target/image.h"
#include "target/probe_site.h"

#define SURVEY_MAX_POINTS 512

struct survey_point {
    uint64_t offset; /* in the file */
    uint16_t function;
    uint8_t large; /* the _c form */
    uint8_t emulated;
    uint8_t holder[SITE_VALUES];
    uint8_t apart, pushed; /* see probe_site_apart */
};

struct survey {
    uint32_t abi;
    uint32_t count;   /* 0: the file holds no MPI */
    uint32_t refused; /* functions that cannot take a probe */
    uint32_t is_library;
    uint32_t has_fortran; /* the binding is in the same file */
    struct image_segment code;
    struct survey_point points[SURVEY_MAX_POINTS];
    struct survey_point apart[SURVEY_MAX_POINTS]; /* for each of points; its function is 0 if there is none */
};

void survey_image(struct survey *survey, const struct image *image);
/* Fills in the place of a probe on the function at address. False if there is none. */
bool survey_place(struct survey_point *point, const struct image *image, uint64_t address, uint64_t size,
                  unsigned needed, unsigned wide);
/* The helper task: sends the survey of its first file. */
int survey_task(void);
