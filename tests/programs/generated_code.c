/* Each rank spins in code that was made at run time, from which no stack can be unwound. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void)
{
#ifdef __x86_64__
    static const unsigned char loop[] = {0x31, 0xed, 0xeb, 0xfe}; /* xor %ebp, %ebp; jmp . */
#else
    static const unsigned loop[] = {0xaa1f03fd, 0xaa1f03fe, 0x14000000}; /* mov x29, xzr; mov x30, xzr; b . */
#endif
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char *code =
        mmap(NULL, sizeof loop, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, loop, sizeof loop);
    __builtin___clear_cache(code, code + sizeof loop);
    printf("ready %d %d\n", rank, (int)getpid());
    (void)fflush(stdout);
    ((void (*)(void))code)();
    return MPI_Finalize();
}
