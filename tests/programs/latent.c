/* Three ranks make errors that MPI lets pass, and then so many correct calls that no ring remembers them.
 * With "correct" they make only legal calls that look alike. With "exit", they leave out MPI_Finalize. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD

static int rank, in[8], out[8];

static void carry_on(MPI_Comm comm)
{
    for (int i = 0; i < 150; i++) {
        MPI_Bcast(in, 1, MPI_INT, 0, comm);
        if (rank == 0)
            MPI_Send(out, 1, MPI_INT, 1, 100 + i, comm);
        if (rank == 1)
            MPI_Recv(in, 1, MPI_INT, MPI_ANY_SOURCE, 100 + i, comm, MPI_STATUS_IGNORE);
    }
}

static void errors(void)
{
    MPI_Comm gone, sized, receives;
    MPI_Request request, forgotten;
    MPI_Message message;
    MPI_Comm_dup(WORLD, &gone); /* made */
    MPI_Comm_dup(WORLD, &sized);
    MPI_Comm_dup(WORLD, &receives);
    for (int i = 0; i < 70; i++)
        MPI_Barrier(gone);
    if (rank == 2)
        MPI_Allreduce(out, in, 1, MPI_INT, MPI_MAX, gone); /* the odd reduction */
    else
        MPI_Allreduce(out, in, 1, MPI_INT, MPI_SUM, gone); /* the usual reduction */
    carry_on(gone);
    MPI_Comm_free(&gone);
    for (int i = 0; i < 20; i++) {
        MPI_Comm_dup(WORLD, &gone);
        MPI_Comm_free(&gone);
    }
    MPI_Bcast(in, 0, MPI_INT, rank == 1, sized); /* the roots */
    for (int i = 0; rank == 0 && i < 2; i++)
        MPI_Send(out, 1, MPI_INT, 1, 7, WORLD); /* twice unreceived */
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 1, 8, WORLD); /* once unreceived */
    if (rank == 2) {
        MPI_Isend(out, 1, MPI_INT, 0, 9, WORLD, &forgotten); /* never waited for */
        MPI_Isend(out, 1, MPI_INT, 0, 10, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Send(out, 1, MPI_INT, 0, 11, WORLD);
        MPI_Send(out, 1, MPI_INT, 0, 12, WORLD);
        MPI_Send(out, 1, MPI_INT, 1, 13, receives);
    }
    if (rank == 0) {
        MPI_Recv(in, 1, MPI_INT, 2, 9, WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(in, 1, MPI_INT, 2, 10, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(in + 1, 1, MPI_INT, 2, 11, WORLD, &forgotten); /* never completed */
        MPI_Mprobe(2, 12, WORLD, &message, MPI_STATUS_IGNORE);   /* only probed */
    }
    if (rank == 1) {
        MPI_Irecv(in + 1, 1, MPI_INT, 2, 13, receives, &request); /* freed while active */
        MPI_Request_free(&request);
    }
    if (rank == 0) {
        int done = 0;
        MPI_Irecv(in, 1, MPI_INT, 0, 14, MPI_COMM_SELF, &forgotten); /* receive only peeked at */
        MPI_Isend(out, 1, MPI_INT, 0, 14, MPI_COMM_SELF, &request);  /* send only peeked at */
        while (!done)
            MPI_Request_get_status(forgotten, &done, MPI_STATUS_IGNORE);
        MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    }
    carry_on(WORLD);
}

static void held_lock(void)
{
    MPI_Win window;
    int *cell;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &cell, &window);
    if (rank == 1)
        MPI_Win_lock(MPI_LOCK_SHARED, 2, 0, window); /* never unlocked */
    MPI_Barrier(WORLD);
}

static void legal_requests(void)
{
    int right = (rank + 1) % 3, left = (rank + 2) % 3, index = 0;
    MPI_Request request, copies[3];
    MPI_Isend(out, 1, MPI_INT, right, 1, WORLD, &request);
    MPI_Request_free(&request);
    MPI_Recv(in, 1, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 3; i++) {
        MPI_Isend(out, 1, MPI_INT, i ? right : MPI_PROC_NULL, 2, WORLD, &request);
        copies[i] = request;
    }
    for (int i = 0; i < 2; i++)
        MPI_Recv(in, 1, MPI_INT, left, MPI_ANY_TAG, WORLD, MPI_STATUS_IGNORE);
    while (index != MPI_UNDEFINED)
        MPI_Waitany(3, copies, &index, MPI_STATUS_IGNORE);
    MPI_Irecv(in, 1, MPI_INT, left, 3, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Recv_init(in, 1, MPI_INT, left, 4, WORLD, &request);
}

__attribute__((optimize("O2"))) static int wait_on_delete(MPI_Comm comm, int key, void *request, void *extra)
{
    return MPI_Wait(request, MPI_STATUS_IGNORE); /* A tail call, where the compiler optimises. */
}

__attribute__((optimize("O2"))) static int free_on_delete(MPI_Datatype type, int key, void *request,
                                                          void *extra)
{
    return MPI_Request_free(request);
}

__attribute__((optimize("O2"))) static int wait_on_free(void *request)
{
    return MPI_Wait(request, MPI_STATUS_IGNORE);
}

static int succeed(void)
{
    return MPI_SUCCESS;
}

/* The tracker does not wrap the calls that run these callbacks, or does not expect callbacks in them. */
static void legal_other_callbacks(void)
{
    int key;
    MPI_Request request, general;
    MPI_Datatype type;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, free_on_delete, &key, NULL);
    MPI_Type_contiguous(2, MPI_INT, &type);
    MPI_Type_set_attr(type, key, &request);
    MPI_Issend(out, 1, MPI_INT, 0, 2, MPI_COMM_SELF, &request);
    MPI_Recv(in, 1, MPI_INT, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);

    MPI_Irecv(in, 1, MPI_INT, 0, 3, MPI_COMM_SELF, &request);
    MPI_Send(out, 1, MPI_INT, 0, 3, MPI_COMM_SELF);
    MPI_Grequest_start((void *)succeed, wait_on_free, (void *)succeed, &request, &general);
    MPI_Grequest_complete(general);
    MPI_Wait(&general, MPI_STATUS_IGNORE);
}

static void freed_receive(void)
{
    MPI_Request request;
    MPI_Irecv(in, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &request); /* freed, as MPI allows */
    MPI_Request_free(&request);
    MPI_Send(out, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
}

static void wait_through_dlsym(void)
{
    Dl_info library;
    MPI_Request request;
    dladdr(dlsym(RTLD_NEXT, "PMPI_Comm_rank"), &library);
    __typeof__(&MPI_Wait) wait = dlsym(dlopen(library.dli_fname, RTLD_LAZY), "MPI_Wait");
    __typeof__(&MPI_Test) test = dlsym(dlopen(library.dli_fname, RTLD_LAZY), "MPI_Test");
    MPI_Irecv(in, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &request);
    MPI_Send(out, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    wait(&request, MPI_STATUS_IGNORE);

    /* These get one handle in turn, and none can be complete before its receive. */
    for (int i = 0; i < 4; i++) {
        int is_complete;
        MPI_Issend(out, 1, MPI_INT, 0, 2, MPI_COMM_SELF, &request);
        test(&request, &is_complete, MPI_STATUS_IGNORE);
        if (is_complete)
            MPI_Abort(MPI_COMM_WORLD, 1);
        MPI_Recv(in, 1, MPI_INT, 0, 2, MPI_COMM_SELF, MPI_STATUS_IGNORE);
        wait(&request, MPI_STATUS_IGNORE);
    }
}

/* No two blocks of these collectives are alike. Rank 1's differs at number `odd`. */
static void long_run(int odd)
{
    static char data[5000];
    for (int i = 1; i <= 5000; i++)
        MPI_Bcast(data, i, MPI_CHAR, 0, MPI_COMM_SELF);
    for (int i = 1; i <= 200; i++)
        MPI_Bcast(data, 0, MPI_CHAR, rank == 1 && i == odd, WORLD);
    for (int i = 0; i < 1000; i++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_free(&comm);
    }
}

static void long_loop(void)
{
    for (int i = 0; i < 30000; i++)
        MPI_Bcast(in, 0, MPI_INT, rank == 1 && i == 29000, WORLD); /* late in a loop */
}

static void legal_callback(void)
{
    int key;
    MPI_Request request;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, wait_on_delete, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, &request);
    MPI_Irecv(in, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &request);
    MPI_Send(out, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    MPI_Comm_delete_attr(WORLD, key);
}

static void legal_collectives(void)
{
    const int counts[] = {1, 2, 3}, places[] = {0, 1, 3};
    MPI_Comm half, bridge;
    MPI_Gatherv(out, rank + 1, MPI_INT, in, counts, places, MPI_INT, 0, WORLD);
    MPI_Bcast(in, rank ? 2 : 1, rank ? MPI_INT : MPI_2INT, 0, WORLD);
    MPI_Comm_split(WORLD, rank == 2, -rank, &half);
    if (rank == 2)
        MPI_Barrier(half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 2 ? 1 : 2, 5, &bridge);
    MPI_Bcast(in, 1, MPI_INT, rank == 2 ? 0 : rank == 1 ? MPI_ROOT : MPI_PROC_NULL, bridge);
    if (rank == 0)
        MPI_Send(out, 1, MPI_INT, 0, 6, bridge);
    if (rank == 2)
        MPI_Recv(in, 1, MPI_INT, 1, 6, bridge, MPI_STATUS_IGNORE);
    carry_on(WORLD);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(argv[1], "errors") == 0) {
        errors();
    } else if (strcmp(argv[1], "correct") == 0) {
        legal_requests();
        legal_callback();
        legal_other_callbacks();
        legal_collectives();
        if (fork() == 0)
            exit(0);
        wait(NULL);
    } else if (strcmp(argv[1], "freed") == 0) {
        freed_receive();
    } else if (strcmp(argv[1], "dlsym") == 0) {
        wait_through_dlsym();
    } else if (strcmp(argv[1], "long") == 0) {
        long_run(atoi(argv[2]));
    } else if (strcmp(argv[1], "loop") == 0) {
        long_loop();
#if MPI_VERSION >= 4
    } else if (strcmp(argv[1], "session") == 0 && rank == 0) {
        MPI_Session session;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Finalize();
        return MPI_Session_finalize(&session);
#endif
    } else if (strcmp(argv[1], "exit") == 0) {
        held_lock();
        return 0;
    }
    return MPI_Finalize();
}
