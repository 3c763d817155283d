/*
 * polling ROUNDS: two ranks poll in vain until the file $GATE/storm.open appears, or without GATE 100,000
 * times. Then they end every request by polling. Each prints "sent COUNT BYTES" and "polls SUCCESSFUL".
 */
#include <mpi.h>

#include "gate.h"

#define MOST_BYTES 200000 /* past the size that is sent at once */

static long polls;

static void poll_in_vain(int rank)
{
    char path[4096];
    int flag, over = 0;

    snprintf(path, sizeof path, "%s/storm.open", getenv("GATE") ?: "");
    while (!over) {
        for (int i = 0; i < 100000; i++)
            MPI_Iprobe(!rank, 99, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
        over = !getenv("GATE") || !access(path, F_OK);
    }
}

static void poll_to_the_end(int way, MPI_Request *requests)
{
    int flag, index, indices[2];

    for (int ended = 0; ended < 2; polls += flag != 0) {
        if (way == 0)
            MPI_Test(&requests[ended], &flag, MPI_STATUS_IGNORE);
        else if (way == 1)
            MPI_Testany(2, requests, &index, &flag, MPI_STATUS_IGNORE);
        else if (way == 2)
            MPI_Testsome(2, requests, &flag, indices, MPI_STATUSES_IGNORE);
        else
            MPI_Testall(2, requests, &flag, MPI_STATUSES_IGNORE);
        ended += way == 3 ? 2 * flag : flag;
    }
}

int main(int argc, char **argv)
{
    static char out[MOST_BYTES], in[MOST_BYTES];
    long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 1, sent = 0;
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    poll_in_vain(rank);
    for (int round = 0; round < rounds; round++) {
        MPI_Request requests[2];
        int bytes = round % 3 ? 1 + round + rank : MOST_BYTES - round;
        MPI_Irecv(in, MOST_BYTES, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &requests[0]);
        MPI_Isend(out, bytes, MPI_BYTE, !rank, 100 + round, MPI_COMM_WORLD, &requests[1]);
        poll_to_the_end(round % 4, requests);
        sent += bytes;
    }
    printf("rank %d sent %ld %ld\nrank %d polls %ld\n", rank, rounds, sent, rank, polls);
    return MPI_Finalize();
}
