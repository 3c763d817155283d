/* A job written call by call, with the times that a test chooses, and played to the analyses. */
#pragma once

#include "analysis/analysis.h"

#define PLAY_RANKS 8
#define MS 1000000LL

struct play {
    struct job *job;
    struct filter filter;
    struct analysis_options options;
    uint32_t world;
    VEC(struct mpitrace_event) events[PLAY_RANKS];
    uint64_t next_id[PLAY_RANKS];
    struct results *results;
    VEC(struct message) messages;
    VEC(struct wait) waits;
};

/* Ranks have run MPI_Init until time 0. */
void play_begin(struct play *play, int ranks);
void play_free(struct play *play);
uint32_t play_comm(struct play *play, uint64_t key, int size, int first_size, const int32_t *members);
/* In play.c, function f. */
uint32_t play_site(struct play *play, int line);

/* Each returns the new event, which is valid until the rank's next one. */
struct mpitrace_event *play_event(struct play *play, int rank, enum mpitrace_kind kind, int64_t enter,
                                  int64_t exit);
struct mpitrace_event *play_call(struct play *play, int rank, uint16_t function, int64_t enter, int64_t exit);
/* A send, receive or probe of 8 bytes on the world; for a collective, peer is the root or -1. */
struct mpitrace_event *play_op(struct play *play, int rank, uint16_t function, int peer, int tag,
                               int64_t enter, int64_t exit);
/* Ends a request within the rank's next call. */
struct mpitrace_event *play_done(struct play *play, struct mpitrace_event request, int64_t ns);
void play_finalize(struct play *play, int64_t ns);

/* The ranks' events are interleaved in batches of up to batch, by seed. */
void play_to(struct play *play, unsigned seed, size_t batch,
             void (*take)(void *context, const struct mpitrace_event *event), void *context);
const struct results *play_analyze(struct play *play, unsigned seed, size_t batch);
/* 0 for a rank that is no culprit. */
int64_t play_caused(const struct play *play, int rank);
