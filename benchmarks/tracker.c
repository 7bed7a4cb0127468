/* Times MPI calls with and without the tracker in one process, for tracker.py.
 *
 * The untracked calls go straight to the MPI library. Short batches of the two kinds alternate, so that
 * noise falls on both alike. Each line of output is "NAME UNTRACKED TRACKED", in nanoseconds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CALLS(X) X(Send) X(Recv) X(Isend) X(Irecv) X(Waitall) X(Test) X(Iprobe) X(Allreduce)
#define WORLD MPI_COMM_WORLD

enum { ROUNDS = 301, SIDE = 256 };

struct calls {
#define MEMBER(name) __typeof__(MPI_##name) *name;
    CALLS(MEMBER)
};

static struct calls plain, tracked;
static int rank, flag;
static double in, out, grids[2][SIDE + 2][SIDE];
static MPI_Request idle;

static void to_self(const struct calls *mpi)
{
    MPI_Request requests[2];
    mpi->Irecv(&in, 1, MPI_DOUBLE, 0, 1, WORLD, &requests[0]);
    mpi->Isend(&out, 1, MPI_DOUBLE, 0, 1, WORLD, &requests[1]);
    mpi->Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void test(const struct calls *mpi)
{
    mpi->Test(&idle, &flag, MPI_STATUS_IGNORE);
}

static void probe(const struct calls *mpi)
{
    mpi->Iprobe(0, 3, WORLD, &flag, MPI_STATUS_IGNORE);
}

static void reduce(const struct calls *mpi)
{
    mpi->Allreduce(&out, &in, 1, MPI_DOUBLE, MPI_SUM, WORLD);
}

static void ping_pong(const struct calls *mpi)
{
    if (rank == 0)
        mpi->Send(&out, 1, MPI_DOUBLE, 1, 1, WORLD);
    mpi->Recv(&in, 1, MPI_DOUBLE, 1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        mpi->Send(&out, 1, MPI_DOUBLE, 0, 1, WORLD);
}

/* No call has the datatype or the tag of the one before it. */
static void varied_ping_pong(const struct calls *mpi)
{
    static int tag;
    tag = (tag + 1) % 100;
    MPI_Datatype type = tag % 2 ? MPI_DOUBLE : MPI_INT64_T;
    if (rank == 0)
        mpi->Send(&out, 1, type, 1, tag, WORLD);
    mpi->Recv(&in, 1, type, 1 - rank, tag, WORLD, MPI_STATUS_IGNORE);
    if (rank == 1)
        mpi->Send(&out, 1, type, 0, tag, WORLD);
}

/* One Jacobi sweep over a periodic strip. */
static void halo(const struct calls *mpi)
{
    static int turn;
    double(*old)[SIDE] = grids[turn], (*new)[SIDE] = grids[!turn];
    MPI_Request requests[4];
    mpi->Irecv(old[0], SIDE, MPI_DOUBLE, 1 - rank, 1, WORLD, &requests[0]);
    mpi->Irecv(old[SIDE + 1], SIDE, MPI_DOUBLE, 1 - rank, 2, WORLD, &requests[1]);
    mpi->Isend(old[SIDE], SIDE, MPI_DOUBLE, 1 - rank, 1, WORLD, &requests[2]);
    mpi->Isend(old[1], SIDE, MPI_DOUBLE, 1 - rank, 2, WORLD, &requests[3]);
    mpi->Waitall(4, requests, MPI_STATUSES_IGNORE);
    for (int i = 1; i <= SIDE; i++)
        for (int j = 1; j < SIDE - 1; j++)
            new[i][j] = 1 + (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4;
    turn = !turn;
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e9 * (double)time.tv_sec + (double)time.tv_nsec;
}

static int by_value(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double median(double *values)
{
    qsort(values, ROUNDS, sizeof *values, by_value);
    return values[ROUNDS / 2];
}

static void compare(const char *name, void (*step)(const struct calls *), int repeats, int parts)
{
    double times[2][ROUNDS], added[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int turn = 0; turn < 2; turn++) {
            int kind = (round + turn) % 2;
            double start = now();
            for (int i = 0; i < repeats; i++)
                step(kind ? &tracked : &plain);
            times[kind][round] = (now() - start) / repeats / parts;
        }
        added[round] = times[1][round] - times[0][round];
    }
    double base = median(times[0]);
    if (rank == 0)
        printf("%s %f %f\n", name, base, base + median(added));
}

static long resident_kilobytes(void)
{
    char line[256] = "";
    FILE *file = fopen("/proc/self/status", "r");
    while (file && fgets(line, sizeof line, file) && strncmp(line, "RssAnon:", 8) != 0)
        continue;
    if (file)
        (void)fclose(file);
    return strtol(line + 8, NULL, 10);
}

static void memory(long messages)
{
    for (long i = 0; i < messages / 100; i++)
        to_self(&tracked);
    long early = resident_kilobytes();
    for (long i = messages / 100; i < messages; i++)
        to_self(&tracked);
    printf("memory %ld %ld\n", early, resident_kilobytes());
}

int main(int argc, char **argv)
{
    Dl_info library;
    int size;
    MPI_Init_thread(&argc, &argv, strcmp(argv[1], "multiple") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE,
                    &flag);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (!dlsym(RTLD_DEFAULT, "mpiqueues_tracker") || !dladdr(dlsym(RTLD_DEFAULT, "PMPI_Comm_rank"), &library))
        return MPI_Abort(WORLD, 2);
    void *mpi = dlopen(library.dli_fname, RTLD_LAZY);
#define FIND(name) plain.name = dlsym(mpi, "MPI_" #name), tracked.name = MPI_##name;
    CALLS(FIND)
    if (argc > 2) {
        memory(strtol(argv[2], NULL, 10));
    } else if (size == 1) {
        compare("Irecv+Isend+Waitall", to_self, 1000, 3);
        compare("Allreduce", reduce, 1000, 1);
        compare("Iprobe", probe, 1000, 1);
        MPI_Irecv(&in, 1, MPI_DOUBLE, 0, 2, WORLD, &idle);
        compare("Test", test, 1000, 1);
        MPI_Cancel(&idle);
        MPI_Wait(&idle, MPI_STATUS_IGNORE);
    } else {
        compare("ping-pong", ping_pong, 500, 2);
        compare("varied-ping-pong", varied_ping_pong, 500, 2);
        compare("halo", halo, 20, 1);
    }
    return MPI_Finalize();
}
