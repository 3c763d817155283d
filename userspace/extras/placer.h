/* Puts the probes of zones, frames, locks and allocations on the files that ranks have mapped. */
#pragma once

#include "base/map.h"
#include "collect/probes.h"
#include "extras/plan.h"
#include "target/helper.h"
#include "target/maps.h"
#include "trace/tracee.h"

/* What all ranks share. */
struct placer {
    const struct wishes *wishes;
    int on_place, on_call, on_return;    /* the programs */
    struct map plans;                    /* by file and owner */
    VEC(struct plan_function) functions; /* by the number in a cookie */
};

/* One rank's probes. All zeroes but the first three is the start. */
struct placement {
    struct placer *placer;
    struct tracee *tracee;
    bool may_await; /* return probes are allowed */
    struct probes probes;
    struct helper helper;
    struct maps maps;
    struct map files;    /* those that have been dealt with */
    struct map landings; /* by address */
    VEC(uint64_t) wanted_landings;
    uint64_t matched; /* patterns */
    uint32_t roles;   /* of all its probes */
};

/* Probes the files that are new. True if code has come or gone since the last call. */
bool placement_scan(struct placement *placement);
void placement_want_landing(struct placement *placement, uint64_t address);
/* Probes the return addresses that were wanted, and leaves no helper running. */
void placement_settle(struct placement *placement);
/* Other paths may lead through a return address. A probe that mostly sees those is taken off. */
void placement_count_landing(struct placement *placement, uint64_t address, bool useful);
void placement_close(struct placement *placement);
void placer_free(struct placer *placer);
