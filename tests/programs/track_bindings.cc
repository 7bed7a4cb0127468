// The calls of track_bindings.F90, from C++.
#include <iostream>
#include <mpi.h>
#include <unistd.h>
#include <vector>

int main()
{
    int rank;
    std::vector<double> a(6), b(6);
    std::vector<MPI_Request> requests(2);
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < 2; i++) {
        MPI_Send(&a[0], 1, MPI_DOUBLE, 1 - rank, 1, MPI_COMM_WORLD); // first send
        MPI_Send(&a[0], 2, MPI_DOUBLE, 1 - rank, 2, MPI_COMM_WORLD); // second send
    }
    MPI_Recv(&b[0], 6, MPI_DOUBLE, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, &a[0], 3, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);  // reduction
    MPI_Irecv(&a[0], 6, MPI_DOUBLE, 1 - rank, 11, MPI_COMM_WORLD, &requests[0]); // first receive
    MPI_Irecv(&b[0], 5, MPI_DOUBLE, 1 - rank, 12, MPI_COMM_WORLD, &requests[1]); // second receive
    std::cout << "ready " + std::to_string(rank) + " " + std::to_string(getpid()) + "\n" << std::flush;
    MPI_Waitall(2, &requests[0], MPI_STATUSES_IGNORE); // the wait
    return MPI_Finalize();
}
