/* Makes the calls that its argument spells, and says the highest thread level that MPI_Init_thread or
 * MPI_Query_thread gave. i and t are MPI_Init_thread and MPI_T_init_thread with MPI_THREAD_SINGLE, I and T
 * the same with MPI_THREAD_MULTIPLE, and q is MPI_Query_thread. */
#include <ctype.h>
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int highest = MPI_THREAD_SINGLE;
    for (const char *step = argv[1]; *step; step++) {
        int level = MPI_THREAD_SINGLE, for_tools;
        int required = isupper(*step) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
        if (tolower(*step) == 'i')
            MPI_Init_thread(NULL, NULL, required, &level);
        else if (tolower(*step) == 't')
            MPI_T_init_thread(required, &for_tools);
        else
            MPI_Query_thread(&level);
        highest = level > highest ? level : highest;
    }
    printf("level %s\nready 0 %d\n", highest == MPI_THREAD_MULTIPLE ? "multiple" : "single", (int)getpid());
    fflush(stdout);
    for (;;)
        pause();
}
