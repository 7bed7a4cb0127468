! The same calls through each Fortran binding: -DHEADER, -DMODULE, or else mpi_f08.
program bindings
#if defined(HEADER)
  implicit none
  include 'mpif.h'
  integer :: requests(2)
#elif defined(MODULE)
  use mpi
  implicit none
  integer :: requests(2)
#else
  use mpi_f08
  implicit none
  type(MPI_Request) :: requests(2)
#endif
  integer :: rank, error, i
  double precision :: a(6), b(6)
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  do i = 1, 2
    call MPI_Send(a, 1, MPI_DOUBLE_PRECISION, 1 - rank, 1, MPI_COMM_WORLD, error) ! first send
    call MPI_Send(a, 2, MPI_DOUBLE_PRECISION, 1 - rank, 2, MPI_COMM_WORLD, error) ! second send
  end do
  call MPI_Recv(b, 6, MPI_DOUBLE_PRECISION, MPI_ANY_SOURCE, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE, error)
  call MPI_Allreduce(MPI_IN_PLACE, a, 3, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error) ! reduction
  call MPI_Irecv(a, 6, MPI_DOUBLE_PRECISION, 1 - rank, 11, MPI_COMM_WORLD, requests(1), error) ! first receive
  call MPI_Irecv(b, 5, MPI_DOUBLE_PRECISION, 1 - rank, 12, MPI_COMM_WORLD, requests(2), error) ! second receive
  print '(a,i0,1x,i0)', 'ready ', rank, getpid()
  flush(6)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error) ! the wait
  call MPI_Finalize(error)
end program
