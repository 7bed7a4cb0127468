// Rank 2 skips a sum. Variables of every kind tell it from the others, and some only seem to.
#include <cstdio>
#include <mpi.h>
#include <unistd.h>

enum Phase { FILLING, DRAINING };
static short retries;

// What it leaves on the stack differs between the ranks.
static void scribble(int value)
{
    volatile double slots[32];
    for (auto &slot : slots)
        slot = value;
}

struct Grid {
    int cells;
    void sum(const float &share, Phase phase);
};

void Grid::sum(const float &share, Phase phase)
{
    double energy = 1, total = cells, stale;
    bool is_idle = phase == DRAINING || retries || share < 0;
    if (cells > 0)
        MPI_Allreduce(&energy, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    int later = is_idle;
}

int main()
{
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int left = rank - 1, parity = rank % 2, size = 3;
    Grid grid = {rank == 2 ? 0 : 64};
    retries = rank == 2 ? -7 : 0;
    std::printf("ready %d %d\n", rank, getpid());
    std::fflush(stdout);
    scribble(rank / 2);
    grid.sum(rank == 2 ? 0.25f : 1.5f, rank == 2 ? DRAINING : FILLING);
    return MPI_Finalize();
}
