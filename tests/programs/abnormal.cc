// Ranks 0 and 1 leave the ordinary path in the way that the argument names. Rank 2 is healthy.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <mpi.h>
#include <stdexcept>
#include <string>
#include <unistd.h>

struct BadCell : std::domain_error {
    using std::domain_error::domain_error;
};

static void last_sum()
{
    int one = 1;
    MPI_Allreduce(MPI_IN_PLACE, &one, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

struct Timer {
    ~Timer()
    {
        last_sum();
    }
};

static void work(const std::string &way, bool fails, int *cells)
{
    Timer timer;
    try { // Every rank has had an exception that is over.
        throw std::runtime_error("dealt with");
    } catch (const std::exception &) {
    }
    if (fails && way == "throw")
        throw BadCell("inside out");
    if (fails && way == "fault")
        cells[0] = 1;
    if (fails && way == "exit")
        std::exit(3);
    if (!fails)
        MPI_Barrier(MPI_COMM_WORLD);
}

int main(int, char **words)
{
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::signal(SIGSEGV, [](int) { last_sum(); });
    std::atexit(last_sum);
    std::printf("ready %d %d\n", rank, getpid());
    std::fflush(stdout);
    try {
        work(words[1], rank < 2, nullptr);
    } catch (const std::exception &) {
    }
}
