/* Heat flow in a ring, with a fault for mpitrace-bpf to find: rank 2 has three times as many cells. */
#include <mpi.h>
#include <stdio.h>

enum {
    STEPS = 100,
    WIDTH = 1024,
    ROWS = 200,
    HEAVY_RANK = 2
};

static double grid[3 * ROWS + 2][WIDTH];

static void exchange_halos(int rows, int up, int down)
{
    MPI_Request requests[4];

    MPI_Irecv(grid[0], WIDTH, MPI_DOUBLE, up, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(grid[rows + 1], WIDTH, MPI_DOUBLE, down, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(grid[rows], WIDTH, MPI_DOUBLE, down, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(grid[1], WIDTH, MPI_DOUBLE, up, 1, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, MPI_STATUSES_IGNORE);
}

static double relax(int rows)
{
    double heat = 0;

    for (int y = 1; y <= rows; y++) {
        for (int x = 1; x < WIDTH - 1; x++) {
            grid[y][x] = (grid[y - 1][x] + grid[y + 1][x] + grid[y][x - 1] + grid[y][x + 1] + 1) / 4;
            heat += grid[y][x];
        }
    }
    return heat;
}

int main(int argc, char **argv)
{
    int rank, size;
    double total = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int rows = rank == HEAVY_RANK ? 3 * ROWS : ROWS;
    for (int step = 0; step < STEPS; step++) {
        exchange_halos(rows, (rank + size - 1) % size, (rank + 1) % size);
        double heat = relax(rows);
        MPI_Allreduce(&heat, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
    if (rank == 0)
        printf("total heat after %d steps: %g\n", STEPS, total);
    return MPI_Finalize();
}
