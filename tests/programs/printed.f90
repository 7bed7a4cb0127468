! Values of many types. All ranks wait in `relax`.
module grids
  type grid
    integer :: cells
    real(8), allocatable :: depth(:, :)
    real, allocatable :: unused(:)
  end type
  type(grid) :: ocean
  character(12) :: scheme = 'upwind'
end module

program values
  use mpi
  use grids
  integer :: rank, ierr, counts(0:2) = [7, 8, 9]
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  ocean%cells = 57 + counts(0)
  allocate (ocean%depth(2, -1:1))
  ocean%depth = reshape([1, 2, 3, 4, 5, 6], [2, 3])
  print '(a, i0, 1x, i0)', 'ready ', rank, getpid()
  flush (6)
  call relax(ocean%depth(2, :), 'north')
contains
  subroutine relax(row, side)
    real(8) :: row(:)
    character(*) :: side
    call MPI_Recv(row, 1, MPI_INTEGER, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
  end subroutine
end program
