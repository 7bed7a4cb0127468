// Rank 1 throws an exception whose standard base is not its first.
#include <mpi.h>
#include <stdexcept>

namespace mesh {
struct Tagged {
    virtual ~Tagged() = default;
    long tag = 0;
};
struct Tangled : Tagged, std::runtime_error {
    using std::runtime_error::runtime_error;
};
} // namespace mesh

int main()
{
    int rank;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1)
        throw mesh::Tangled("cell 7 is inside out");
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
}
