// Values of many types. All ranks wait in `Solver::wait`, and rank 2's differ.
#include <cmath>
#include <cstdio>
#include <map>
#include <memory>
#include <mpi.h>
#include <string>
#include <unistd.h>
#include <vector>

namespace settings
{
int levels = 5, limit = 1;
}
int limit = 2, origin = 8;

struct Cell {
    double volume;
    unsigned is_wall : 1;
    int colour : 4;
};

struct Root {
    int origin = 9;
};

struct Base : virtual Root {
    long steps = -12;
};

struct Solver : Base {
    std::vector<Cell> cells;
    std::string scheme = "upwind, with a name too long to lie within the object";
    std::unique_ptr<Cell> ghost;
    int table[2][3] = {{1, 2, 3}, {4, 5, 6}};
    const char *label = "inner";
    std::map<int, int> names{{1, 2}, {3, 4}};
    std::vector<char> bytes{'a', 0, 'c'};
    void wait(int step);
};

void Solver::wait(int step)
{
    int value;
    MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, step, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main()
{
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int step = -1, lambda = 7, *nothing = nullptr;
    double residual = rank == 2 ? NAN : 0.5 + rank;
    Solver solver;
    solver.cells.assign(rank == 2 ? 1 : 3, Cell{0.25, 1, -3});
    solver.ghost.reset(new Cell{1.5, 0, 2});
    std::printf("ready %d %d\n", rank, getpid());
    std::fflush(stdout);
    solver.wait(rank == 2 ? 17 : 64);
    return MPI_Finalize() + settings::levels + settings::limit;
}
