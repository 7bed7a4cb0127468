/* The tracker on a stub MPI, for architectures that have no MPI here. From the top of the checkout:
 *
 *   $CC -std=gnu11 -D_GNU_SOURCE -g -O2 -static -pthread -Icsrc/tracker tests/programs/track_foreign.c \
 *       $(ls csrc/tracker/[a-z]*.c | grep -v loader.c) csrc/tracker/check/[a-z]*.c \
 *       csrc/tracker/wrappers/{mpi3,hot}.c -o track_foreign
 *
 * It is rank 0 of 4. When it prints "ready 0 PID", MPI_COMM_WORLD has
 *
 *   sends        to 2, tag 9, 3 doubles
 *   receives     from 1, tag 7, 10 ints; from any, any tag, 2 doubles; and MPI_Recv from 3, tag 8, 1 int
 *   traffic      2 sent to rank 2 (tags 5 and 9), 1 received from rank 1 (tag 6)
 *   collectives  MPI_Bcast of 16 bytes from root 3, then MPI_Comm_split
 *
 * and the communicator "half", of world ranks 2 and 0, has a receive from its rank 0, tag 11, 1 int. */
#include "loader.h"
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The MPICH family's handles. */
enum { WORLD = 0x44000000, SELF = 0x44000001, HALF = 0x44000002, NO_COMM = 0x04000000 };
enum { INT = 0x4c000405, DOUBLE = 0x4c00080b, GROUP_BIT = 0x0c000000, ANY_SOURCE = -2, ANY_TAG = -1 };
enum { PROC_NULL = -1, LAST_TAG = 8 };

typedef uintptr_t word;

int MPI_Init(word, word);
int MPI_Send(void *, int, word, word, word, word);
int MPI_Isend(void *, int, word, word, word, word, int *);
int MPI_Recv(void *, int, word, word, word, word, word);
int MPI_Irecv(void *, int, word, word, word, word, int *);
int MPI_Wait(int *, word);
int MPI_Bcast(void *, int, word, word, word);
int MPI_Comm_split(word, word, word, int *);
int MPI_Comm_set_name(word, const char *);

/* clang-format off */
static int succeed(void) { return 0; }
static int query_thread(int *level) { return *level = 0; }
static int get_version(char *text, int *length) { return *length = sprintf(text, "MPICH Version: 0.1"), 0; }
static int comm_rank(word comm, int *rank) { return *rank = comm == HALF, 0; }
static int test_inter(word comm, int *flag) { return (void)comm, *flag = 0; }
static int comm_group(word comm, int *group) { return *group = (int)(comm ^ GROUP_BIT), 0; }
static int get_parent(int *comm) { return *comm = NO_COMM, 0; }
static int type_size(word type, int64_t *size) { return *size = type >> 8 & 0xff, 0; }
/* clang-format on */

static int get_name(word handle, char *name, int *length)
{
    *length = sprintf(name, "%s",
                      handle == WORLD    ? "MPI_COMM_WORLD"
                      : handle == SELF   ? "MPI_COMM_SELF"
                      : handle == INT    ? "MPI_INT"
                      : handle == DOUBLE ? "MPI_DOUBLE"
                                         : "");
    return 0;
}

static int group_size(word group, int *size)
{
    *size = (group ^ GROUP_BIT) == WORLD ? 4 : (group ^ GROUP_BIT) == HALF ? 2 : 1;
    return 0;
}

static int translate(word group, int count, const int *ranks, word world, int *translated)
{
    (void)world;
    for (int i = 0; i < count; i++)
        translated[i] = (group ^ GROUP_BIT) == HALF ? 2 - 2 * ranks[i] : ranks[i];
    return 0;
}

static int split(word comm, word colour, word key, int *made)
{
    (void)comm, (void)colour, (void)key;
    *made = HALF;
    return 0;
}

static int start(word buffer, int count, word type, word peer, word tag, word comm, int *request)
{
    static unsigned next = 0xac000000;
    (void)buffer, (void)count, (void)type, (void)peer, (void)tag, (void)comm;
    *request = (int)next++;
    return 0;
}

static int receive(word buffer, int count, word type, word peer, word tag)
{
    (void)buffer, (void)count, (void)type, (void)peer;
    if (tag != LAST_TAG)
        return 0;
    printf("ready 0 %d\n", (int)getpid());
    (void)fflush(stdout);
    for (;;)
        pause();
}

void *mqt_find_next(const char *name)
{
    static const struct {
        const char *name;
        void *code;
    } stubs[] = {
        {"Query_thread", query_thread},
        {"Get_library_version", get_version},
        {"Comm_rank", comm_rank},
        {"Comm_test_inter", test_inter},
        {"Comm_group", comm_group},
        {"Comm_get_name", get_name},
        {"Comm_get_parent", get_parent},
        {"Group_size", group_size},
        {"Group_translate_ranks", translate},
        {"Type_size_x", type_size},
        {"Type_get_name", get_name},
        {"Comm_split", split},
        {"Isend", start},
        {"Irecv", start},
        {"Recv", receive},
        {"Isendrecv", NULL},
        {"Send_c", NULL},
    };
    for (size_t i = 0; i < sizeof stubs / sizeof *stubs; i++)
        if (strcmp(strchr(name, '_') + 1, stubs[i].name) == 0)
            return stubs[i].code;
    return succeed;
}

void *mqt_find_in_mpi(const char *name)
{
    return strcmp(name, "MPIR_Dup_fn") == 0 ? succeed : NULL;
}

const char *mqt_mpi_path(void)
{
#ifdef STANDARD_ABI
    return "libmpi_abi.so";
#else
    return "libmpi.so";
#endif
}

void *mqt_find_global(const char *name)
{
    (void)name;
    return NULL;
}

void *mqt_find_unwinder(const char *name)
{
    (void)name;
    return NULL;
}

static double data[16];
static int requests[5];

/* A test steps through this, and looks at every instruction. */
__attribute__((noinline)) static void exchange(void)
{
    MPI_Isend(data, 3, DOUBLE, 2, 9, WORLD, &requests[0]);
    MPI_Irecv(data, 1, INT, 1, 6, WORLD, &requests[1]);
    MPI_Wait(&requests[1], 1);
}

/* Likewise. These two take the shortcuts, since their peers have been met. */
__attribute__((noinline)) static void repeat(void)
{
    MPI_Send(data, 1, INT, 2, 4, WORLD);
    MPI_Recv(data, 1, INT, 1, 3, WORLD, 1);
}

int main(int argc, char **argv)
{
    int half = 0;
    MPI_Init(0, 0);
    MPI_Bcast(data, 4, INT, 3, WORLD);
    MPI_Comm_split(WORLD, 0, 0, &half);
    MPI_Comm_set_name(HALF, "half");
    MPI_Send(data, 1, INT, 2, 5, WORLD);
    MPI_Irecv(data, 10, INT, 1, 7, WORLD, &requests[2]);
    MPI_Irecv(data, 2, DOUBLE, ANY_SOURCE, ANY_TAG, WORLD, &requests[3]);
    MPI_Irecv(data, 1, INT, 0, 11, HALF, &requests[4]);
    MPI_Isend(data, 0, INT, PROC_NULL, 0, SELF, &requests[0]); /* Finding a function takes many steps. */
    MPI_Wait(&requests[0], 1);
    exchange();
    if (argc > 1)
        repeat();
    MPI_Recv(data, 1, INT, 3, LAST_TAG, WORLD, 1);
    return 1;
}
