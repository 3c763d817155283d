/* What this kernel lets us do. Each feature is tried, since vendors backport and versions tell little. */
#pragma once

#include <stdbool.h>

/* A feature may depend on those before it. */
enum feature_id {
    FEATURE_ARCHITECTURE,
    FEATURE_PRIVILEGES,
    FEATURE_BTF,
    FEATURE_RING_BUFFER,
    FEATURE_COOKIES,
    FEATURE_MULTI,
    FEATURE_MULTI_THREADS,
    FEATURE_UPROBES,        /* of the kind that will be used */
    FEATURE_SECCOMP_RETURN, /* trying it takes a child process and some milliseconds */
    FEATURE_LIMIT
};

struct feature {
    const char *name;
    bool required; /* nothing can be traced without it */
    bool present;
    bool untried;      /* because something that it depends on is missing */
    const char *cause; /* if not present: a sentence on what is wrong and what follows from it */
    const char *cure;  /* and one on what to do */
};

/* Tries the feature on first use. For the main thread. */
const struct feature *features_get(enum feature_id id);
/* The first required feature that is missing, or NULL. */
const struct feature *features_obstacle(void);
/* Whether probes are uprobe_multi links. MPITRACE_BPF_PROBES=perf in the environment says no. */
bool features_use_multi(void);
