/* Pairs of ranks, each of which hangs on a window of its own, in the way that its argument names. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int world_rank, rank, value;
static MPI_Comm pair;
static MPI_Group other;
static MPI_Win window;

static void ready(void)
{
    MPI_Barrier(pair);
    printf("ready %d %d\n", world_rank, (int)getpid());
    (void)fflush(stdout);
}

static void receive(void)
{
    MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, pair, MPI_STATUS_IGNORE);
}

static void kept_lock(void)
{
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window); /* kept */
        MPI_Put(&value, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
        MPI_Win_flush(1, window);
    }
    ready();
    if (rank == 0)
        receive();
    else
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window);
}

static void crossed_locks(void)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window); /* own */
    ready();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, window);
    MPI_Get(&value, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
    MPI_Win_unlock(1 - rank, window);
}

static void start_first(void)
{
    ready();
    MPI_Win_start(other, 0, window);
    MPI_Get(&value, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
    MPI_Win_complete(window);
    MPI_Win_post(other, 0, window);
}

static void no_complete(void)
{
    for (int round = 0; round < 2; round++) {
        if (round)
            ready();
        if (rank == 0) {
            MPI_Win_post(other, 0, window);
            MPI_Win_wait(window);
        } else {
            MPI_Win_start(other, 0, window);
            if (round)
                receive();
            MPI_Win_complete(window);
        }
    }
}

static void no_fence(void)
{
    MPI_Win_fence(0, window);
    MPI_Put(&value, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
    ready();
    if (rank == 0)
        MPI_Win_fence(0, window);
    else
        receive();
}

int main(int argc, char **argv)
{
    MPI_Group both;
    int *cell;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    /* Reversed, so that a window's ranks are not the world's. */
    MPI_Comm_split(MPI_COMM_WORLD, world_rank / 2, -world_rank, &pair); /* the pair */
    MPI_Comm_rank(pair, &rank);
    MPI_Comm_group(pair, &both);
    MPI_Group_excl(both, 1, &rank, &other);
    for (int turn = 0; turn < argc - 1; turn++) { /* Open MPI names a window's memory alike in every pair. */
        if (turn == world_rank / 2)
            MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, pair, &cell, &window); /* the window */
        MPI_Barrier(MPI_COMM_WORLD);
    }
#define CASE(name)                                                                                           \
    if (strcmp(argv[1 + world_rank / 2], #name) == 0)                                                        \
    name()
    CASE(kept_lock);
    CASE(crossed_locks);
    CASE(start_first);
    CASE(no_complete);
    CASE(no_fence);
    return MPI_Abort(MPI_COMM_WORLD, 1);
}
