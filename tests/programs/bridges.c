/* Two threads of each of two ranks make intercommunicators at once, and use them differently. */
#include <mpi.h>
#include <pthread.h>

enum { ROUNDS = 10 };

static int rank;
static MPI_Comm own[2], peers[2];
static pthread_barrier_t together;

static void *work(void *is_second)
{
    int thread = is_second != NULL, value = 0;
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Comm bridge;
        pthread_barrier_wait(&together);
        MPI_Intercomm_create(own[thread], 0, peers[thread], 1 - rank, thread, &bridge);
        if (is_second)
            MPI_Barrier(bridge);
        else if (rank == 0)
            MPI_Send(&value, 1, MPI_INT, 0, 7, bridge);
        else
            MPI_Recv(&value, 1, MPI_INT, 0, 7, bridge, MPI_STATUS_IGNORE);
        MPI_Comm_free(&bridge);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int level;
    pthread_t second;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    pthread_barrier_init(&together, NULL, 2);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &own[i]);
        MPI_Comm_dup(MPI_COMM_WORLD, &peers[i]);
    }
    pthread_create(&second, NULL, work, &second);
    work(NULL);
    pthread_join(second, NULL);
    return MPI_Finalize();
}
