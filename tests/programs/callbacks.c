/* callbacks NAME: rank 1 waits for a message that rank 0 sends, on SIGUSR1, from code that the MPI runs. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static volatile sig_atomic_t released;
static int rank, data;

static void release(int number)
{
    released = 1;
}

static void ready(void)
{
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
}

static int send_late(MPI_Comm comm, int key, void *value, void *state)
{
    ready();
    while (!released) {
        MPI_Wtime();
        usleep(1000);
    }
    MPI_Send(&data, 1, MPI_INT, 1, 1, WORLD);
    return MPI_SUCCESS;
}

#ifdef EXTENDED
static MPI_Request pair[2];

static int nothing(void *state, MPI_Status *status)
{
    return MPI_SUCCESS;
}

static int finish(void *state, MPI_Status *status)
{
    send_late(WORLD, 0, NULL, NULL);
    return MPI_Grequest_complete(pair[0]);
}

static int finish_all(int count, void **states, double timeout, MPI_Status *status)
{
    return finish(NULL, status);
}

static void wait_for_both(void)
{
    MPIX_Grequest_start(nothing, (MPI_Grequest_free_function *)nothing,
                        (MPI_Grequest_cancel_function *)nothing, finish, finish_all, NULL, &pair[0]);
    MPI_Irecv(&data, 1, MPI_INT, 1, 2, WORLD, &pair[1]);
    MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
}
#endif

int main(int argc, char **argv)
{
    MPI_Comm copy;
    int key;
    (void)signal(SIGUSR1, release);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_dup(WORLD, &copy);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_late, &key, NULL);
    if (rank == 1) {
        ready();
        MPI_Recv(&data, 1, MPI_INT, 0, 1, WORLD, MPI_STATUS_IGNORE);
    } else if (strcmp(argv[1], "request") != 0) {
        MPI_Comm holder = strcmp(argv[1], "self") == 0 ? MPI_COMM_SELF : WORLD;
        MPI_Comm_set_attr(strcmp(argv[1], "free") == 0 ? copy : holder, key, NULL);
    }
#ifdef EXTENDED
    if (rank == 1)
        MPI_Send(&data, 1, MPI_INT, 0, 2, WORLD);
    else
        wait_for_both();
#endif
    MPI_Comm_free(&copy);
    return MPI_Finalize();
}
