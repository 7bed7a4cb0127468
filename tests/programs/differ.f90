! Rank 2 skips a sum.
module mesh
  use mpi
  logical :: is_empty
contains
  subroutine total_up(cells)
    integer :: cells, total, ierr
    is_empty = cells == 0
    IF (CELLS > 0) THEN
      call MPI_Allreduce(cells, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierr)
    END IF
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
  end subroutine
end module

program differ
  use mesh
  integer :: rank, ierr
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  print '(a, i0, 1x, i0)', 'ready ', rank, getpid()
  flush (6)
  call total_up(merge(0, 64, rank == 2))
  call MPI_Finalize(ierr)
end program
