/* The leader's connections: starts an agent on each host, passes their messages on, and names those that
 * fail. */
#pragma once

#include "remote/launch.h"
#include "remote/wire.h"

enum link_state {
    LINK_QUEUED,
    LINK_CONNECTING,
    LINK_GREETED,
    LINK_WORKING,
    LINK_DONE, /* the worker has ended, and the agent waits */
    LINK_GONE,
};

struct link {
    const char *host;
    enum link_state state;
    bool ready, failed;
    struct launched process;
    struct bytes in, out;
    struct bytes output; /* the worker's standard output, for the fleet's user to take */
    struct bytes worker_errors, errors;
    char *identity, *last_words;
    int64_t heard_ns;
    int64_t meeting; /* the question with which it waits for the others, or 0 */
};

/* Set the fields up to context, zero the rest, and call fleet_open. */
struct fleet {
    struct remote_options *options;
    const char *environment; /* NAME=VALUE that the ranks must have */
    bool together;           /* no worker starts before all hosts have answered */
    /* Takes the messages about jobs and files. */
    void (*receive)(void *context, struct link *link, const struct wire_message *message);
    void *context;

    struct link *links;
    size_t count;
    uint32_t session;
    char *slurm_environment;
    bool stopping, closing;
};

/* Gives up root for good, if sudo gave it. False after a message. */
bool fleet_open(struct fleet *fleet);
/* Until the next call, with 0, signals go to that process and stop nothing. */
void fleet_pass_signals(pid_t pid);
/* Moves messages for up to wait_ms. Ctrl-C stops the workers, and a second one gives up on them. */
void fleet_turn(struct fleet *fleet, int wait_ms);
void fleet_stop(struct fleet *fleet);
/* Hangs up on all hosts, without a word. */
void fleet_abandon(struct fleet *fleet);
/* How many links have yet to reach this state. */
size_t fleet_before(const struct fleet *fleet, enum link_state state);
/* Stops the workers, and waits until the agents have gone. Returns the exit status: 1 if a host failed. */
int fleet_close(struct fleet *fleet);
