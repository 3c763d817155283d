#pragma once

#include "expect.h"

/* Made before the gate, and so before a late tracer comes. */
struct early {
    struct comm reversed, half, inter, ring;
    MPI_Datatype vector; /* 24 bytes in an extent of 32 */
    MPI_Request pending, persistent[2];
    MPI_Win window;
};

extern struct early early;
extern char out[1 << 20], in[1 << 20];

void make_early_objects(void);
void free_early_objects(void);

void point_to_point(void);
void ignored_statuses(void);
void probes(void);
void datatypes(void);
void completions(void);
void persistent(void);
void many_requests(void);
void partitioned(void);
void send_and_receive_later(void);
void additions_of_4_1(void);
void collectives(void);
void persistent_collectives(void);
void communicators(void);
void sessions(void);
void one_sided(void);
void files(void);
void errors(void);
