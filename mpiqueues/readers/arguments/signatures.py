"""The parameters of MPI's blocking functions, as the standard orders them. Fortran's have the same positions."""

from __future__ import annotations

# A name is a field of `Arguments`, or one of these, or "-" for a parameter of no interest:
#   output, capacity, datatype   a buffer that the call writes to, and the count and type that give its size
#   status                       a small result that the call writes
#   length                       of `requests`, where that is an array
_SIGNATURES = {
    "Send Ssend Rsend": "- count - destination send_tag communicator",
    "Recv": "output count,capacity datatype source receive_tag communicator status",
    "Probe": "source receive_tag communicator status",
    "Mprobe Iprobe": "source receive_tag communicator - status",
    "Improbe": "source receive_tag communicator - - status",
    "Sendrecv": "- - - destination send_tag output count,capacity datatype source receive_tag communicator status",
    "Sendrecv_replace": "output count,capacity datatype destination send_tag source receive_tag communicator status",
    "Wait Test": "requests",
    "Waitall Waitany Waitsome Testall Testany Testsome": "length requests",
    "Barrier Comm_dup Comm_dup_with_info Comm_split Comm_split_type Comm_create Cart_create Cart_sub "
    "Graph_create Dist_graph_create Dist_graph_create_adjacent Intercomm_merge": "communicator",
    "Bcast": "output count,capacity datatype root communicator",
    "Reduce": "- output count,capacity datatype operation root communicator",
    "Allreduce Scan Exscan": "- output count,capacity datatype operation communicator",
    "Reduce_scatter Reduce_scatter_block": "- output - - operation communicator",
    "Gather": "- - - output - - root communicator",
    "Scatter": "- - - output capacity datatype root communicator",
    "Gatherv": "- - - output - - - root communicator",
    "Scatterv": "- - - - output capacity datatype root communicator",
    "Allgather Alltoall Neighbor_allgather Neighbor_alltoall": "- - - output - - communicator",
    "Allgatherv Neighbor_allgatherv": "- - - output - - - communicator",
    "Alltoallv Alltoallw Neighbor_alltoallv Neighbor_alltoallw": "- - - - output - - - communicator",
}
ADDRESSES = ("output", "status", "requests")  # Fortran passes these as C does, and all others by reference.


def _positions(parameters: str) -> dict[str, int]:
    places = enumerate(parameters.split())
    return {name: position for position, names in places for name in names.split(",") if name != "-"}


POSITIONS = {
    f"MPI_{function}": _positions(parameters)
    for functions, parameters in _SIGNATURES.items()
    for function in functions.split()
}
