! Statuses and handles through `use mpi`, in a frame that was called with mpi_f08's.
subroutine old_style(ignored)
  use mpi
  implicit none
  integer :: status(MPI_STATUS_SIZE), statuses(MPI_STATUS_SIZE, 2), ignored(MPI_STATUS_SIZE), comm, request, error
  real :: out(5), in(9)
  comm = MPI_COMM_WORLD
  status = 0
  call MPI_Sendrecv(out, 5, MPI_REAL, 0, 21, in, 9, MPI_REAL, 0, 21, comm, status, error)
  statuses(:, 1) = status
  statuses(:, 2) = status
  call MPI_Irecv(in, 9, MPI_REAL, 0, 22, comm, request, error)
  print '(a,i0)', 'ready 0 ', getpid(); flush(6)
  call MPI_Wait(request, ignored, error)
end subroutine

subroutine middle()
  use mpi
  call old_style(MPI_STATUS_IGNORE)
end subroutine

program handles
  use mpi_f08
  implicit none
  type(MPI_Status) :: status
  type(MPI_Comm) :: comm
  integer :: out(3), in(9)
  call MPI_Init()
  comm = MPI_COMM_SELF
  call MPI_Sendrecv(out, 3, MPI_INTEGER, 0, 20, in, 9, MPI_INTEGER, 0, 20, comm, status)
  status%MPI_ERROR = MPI_SUCCESS  ! A call that completes one request leaves the field undefined.
  call middle()
end program
