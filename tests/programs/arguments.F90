! As arguments.c, in the binding that -DMPIF, -DF08 or neither chooses. Handles are printed as C has them.
#ifdef F08
#define VAL(handle) handle%MPI_VAL
#define HANDLE(kind) type(kind)
#else
#define VAL(handle) handle
#define HANDLE(kind) integer
#endif
module cases
#ifdef F08
  use mpi_f08
#elif !defined(MPIF)
  use mpi
#endif
  use iso_c_binding
  implicit none
#ifdef MPIF
  include 'mpif.h'
#endif
  integer :: rank, ierr, module_tag, data(4), total(4)
#ifdef POINTERS
  interface
    integer(c_intptr_t) function c_comm(handle) bind(c, name='MPI_Comm_f2c')
      import
      integer(c_int), value :: handle
    end function
    integer(c_intptr_t) function c_request(handle) bind(c, name='MPI_Request_f2c')
      import
      integer(c_int), value :: handle
    end function
  end interface
#endif
contains
#ifndef POINTERS
  integer(8) function c_comm(handle)
    integer :: handle
    c_comm = iand(int(handle, 8), 4294967295_8)
  end function
  integer(8) function c_request(handle)
    integer :: handle
    c_request = c_comm(handle)
  end function
#endif

  logical function blocks(text, handle)
    character(*) :: text
    integer(8) :: handle
    call MPI_Barrier(MPI_COMM_WORLD, ierr)
    blocks = rank == 0
    if (blocks) print '(a,a,i0,a)', 'case ', text, handle, trim(merge(',', ' ', index(text, 'requests') > 0))
    flush (6)
    if (.not. blocks) call kill(getpid(), 19)
  end function

  subroutine run(peer, tag, comm)
    integer :: peer, tag, which
    HANDLE(MPI_Comm) :: comm
    HANDLE(MPI_Request) :: requests(2)
    integer(8) :: handle
    handle = c_comm(VAL(comm))
    if (blocks('constants MPI_Recv source=1 receive_tag=77 count=2 communicator=', c_comm(VAL(MPI_COMM_WORLD)))) then
      call MPI_Recv(data, 2, MPI_INTEGER, 1, 77, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    else
      call MPI_Send(data, 2, MPI_INTEGER, peer, 77, MPI_COMM_WORLD, ierr)
    end if
    if (blocks('kept MPI_Recv source=1 receive_tag=31 count=2 communicator=', handle)) then
      call MPI_Recv(data, 2, MPI_INTEGER, peer, tag + 1, comm, MPI_STATUS_IGNORE, ierr)
    else
      call MPI_Send(data, 2, MPI_INTEGER, peer, tag + 1, comm, ierr)
    end if
    module_tag = tag + 2
    if (blocks('probe MPI_Probe source="any" receive_tag=32 communicator=', handle)) then
      call MPI_Probe(MPI_ANY_SOURCE, module_tag, comm, MPI_STATUS_IGNORE, ierr)
    else
      call MPI_Send(data, 2, MPI_INTEGER, peer, module_tag, comm, ierr)
    end if
    if (blocks('both MPI_Sendrecv destination=1 send_tag=8 source=1 receive_tag=30 count=2 communicator=', handle)) &
      continue
    call MPI_Sendrecv(total, 2, MPI_INTEGER, peer, 8 + 22*rank, data, 2, MPI_INTEGER, peer, tag - 22*rank, comm, &
                      MPI_STATUS_IGNORE, ierr)
    requests = MPI_REQUEST_NULL
    if (rank == 0) call MPI_Irecv(data, 1, MPI_INTEGER, peer, tag, comm, requests(2), ierr)
    if (blocks('waitany MPI_Waitany requests=', c_request(VAL(requests(2))))) then
      call MPI_Waitany(2, requests, which, MPI_STATUS_IGNORE, ierr)
    else
      call MPI_Send(data, 1, MPI_INTEGER, peer, tag, comm, ierr)
    end if
    if (blocks('bcast MPI_Bcast count=3 root=1 communicator=', handle)) continue
    call MPI_Bcast(data, 3, MPI_INTEGER, max(peer, rank), comm, ierr)
    if (blocks('allreduce MPI_Allreduce count=1 operation="MPI_MINLOC" communicator=', handle)) continue
    call MPI_Allreduce(data, total, 1, MPI_2INTEGER, MPI_MINLOC, comm, ierr)
  end subroutine
end module

program arguments
  use cases
  HANDLE(MPI_Comm) :: comm
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, ierr)
  print '(a,i0)', 'world ', c_comm(VAL(MPI_COMM_WORLD))
  print '(a,i0,a,i0)', 'ready ', rank, ' ', getpid()
  flush (6)
  call run(1 - rank, 30, comm)
  call MPI_Barrier(MPI_COMM_WORLD, ierr)
  if (rank == 0) print '(a)', 'case end'
  flush (6)
  call sleep(1000)
end program
