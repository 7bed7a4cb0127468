/* same_end WAY: one rank, whose end must be the same whether or not it is held when it fails. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *crash(void *nothing)
{
    *(volatile int *)nothing = 1;
    return NULL;
}

int main(int count, char **arguments)
{
    int provided, error = 0;
    pthread_t thread;
    MPI_Comm earlier;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    if (strcmp(arguments[1], "thread") == 0) { /* The main thread would finish while the other is held. */
        pthread_create(&thread, NULL, crash, NULL);
        usleep(200000);
    } else if (strcmp(arguments[1], "abort") == 0) { /* As when LLVM is loaded. */
        signal(SIGABRT, (void (*)(int))getpid);
        raise(SIGABRT);
        puts("raised");
        fflush(stdout);
        abort();
    } else if (strcmp(arguments[1], "fork") == 0) {
        int ends[2];
        pipe(ends);
        if (fork() == 0) { /* It lives as long as the rank does. */
            close(ends[1]);
            _exit((int)read(ends[0], &provided, 1));
        }
        crash(NULL);
    } else { /* In MPICH, a communicator that has no handler set uses the world's current one. */
        MPI_Comm_dup(MPI_COMM_WORLD, &earlier);
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        error =
            MPI_Send(&count, 1, MPI_INT, 5, 0, earlier) && MPI_Send(&count, 1, MPI_INT, 5, 0, MPI_COMM_SELF);
    }
    MPI_Finalize();
    printf("finished with %s\n", error ? "errors" : "none");
}
