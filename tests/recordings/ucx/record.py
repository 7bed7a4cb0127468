"""Make a recording for test_ucx_recordings.py: record.py NAME MPI [--libraries FOLDER] [VARIABLE=VALUE...]

MPI is openmpi or an install prefix. FOLDER holds a UCX with debug information. The job runs on stripped copies
of it, and NAME.offsets keeps where that information puts each member, as the oracle of the tests.
"""

import argparse
import json
import os
import re
import sys
import tempfile
import zlib
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent))
import jobs  # noqa: E402

# Rank 0 is recorded. Rank 1 takes in all that it is sent, and rank 2 nothing, so that its ring of 16 slots fills.
SCRIPT = f"""* dup 1 0; * name 1 halo; 0 ssend 0 2 1 1; 2 recv 0 0 1 1; 2 ssend 0 0 1 1; 0 recv 0 2 1 1
    0 irecv 0 1 1 8; 0 irecv 1 -1 4 24; 0 irecv 1 2 -1 5; 0 irecv_vector 1 1 5 2; 0 recv_init 0 1 6 4; 0 start 4
    2 bcast 1 2; * barrier 0; 2 ready; 2 compute
    1 isend 0 0 1 3; 1 isend 1 0 2 16; 1 issend 1 0 3 13; 1 isend 0 0 7 1000000
    1 ssend 0 0 8 0; 0 recv 0 1 8 0
    0 issend 1 1 3 9; 0 isend 1 1 8 2000000; 0 bsend 0 1 9 500000; 0 ssend 0 1 8 0; 1 recv 0 0 8 0
    {"0 isend 0 2 2 8; " * 40} 1 ready; 1 recv 0 0 99 1; 0 ready; 0 send 0 1 10 3000000"""
LEFT_IN_HEAP = re.compile(rb"/(home|root|tmp|opt)[!-~]*")
MEMBERS = {
    "libucp.so.0": {
        "ucp_request_t": ["flags", "id", "recv.tag.tag", "recv.tag.sn", "recv.queue", "recv.worker", "send.ep"],
        "ucp_worker_t": ["context", "req_mp.data", "ifaces", "num_ifaces", "tm.expected.sn", "tm.unexpected.all",
                         "tm.offload.iface"],
        "ucp_worker_iface_t": ["rsc_index"],
        "ucp_context_t": ["tl_rscs"],
        "ucp_tl_resource_desc_t": [],
        "ucp_ep_t": ["flags"],
    },
    "libuct.so.0": {"uct_mm_iface_t": ["recv_fifo_ctl", "read_index"]},
}  # fmt: skip


def offsets(folder):
    found = {}
    for library, types in MEMBERS.items():
        questions = {name: f"sizeof({name})" for name in types}
        questions |= {f"{name}.{m}": f"(long)&(({name} *)0)->{m}" for name in types for m in types[name]}
        commands = [f'printf "%d\\n", {question}' for question in questions.values()]
        answers = jobs.gdb([folder / library], *commands).stdout.split()
        assert len(answers) == len(questions)
        found |= zip(questions, map(int, answers))
    return found


def strip(folder, copies):
    (copies / "ucx").mkdir()
    for name in ("libucp.so.0", "libuct.so.0", "libucs.so.0", "libucm.so.0", "ucx/libuct_cma.so.0"):
        jobs.run("strip", "-o", copies / name, folder / name, check=True)


def save(name, raw, private):
    """With this machine's folders and name taken out. Memory must keep its length."""
    first, _, packed = raw.read_bytes().partition(b"\n")
    header, _, memory = zlib.decompress(packed).partition(b"\n")
    for text in map(os.fsencode, (*private, jobs.SCRATCH.name, jobs.ROOT)):
        header, memory = header.replace(text, b""), memory.replace(text, b"/" * len(text))
    memory = LEFT_IN_HEAP.sub(lambda path: b"/" * len(path[0]), memory)
    header = header.replace(f'"host":"{os.uname().nodename}"'.encode(), b'"host":"node"')
    (HERE / f"{name}.mqrec").write_bytes(first + b"\n" + zlib.compress(header + b"\n" + memory, 9))


def record(arguments, scratch):
    mpi = jobs.Mpi(arguments.mpi, ucx=True)
    env = {"UCX_MM_FIFO_SIZE": "16", **dict(variable.split("=", 1) for variable in arguments.variables)}
    if arguments.libraries:
        strip(arguments.libraries, scratch)
        env["LD_LIBRARY_PATH"] = str(scratch)
        (HERE / f"{arguments.name}.offsets").write_text(json.dumps(offsets(arguments.libraries)) + "\n")
    with jobs.scripted(mpi, 3, SCRIPT, env=env) as job:
        pid = job.pids[0]
        assert not arguments.libraries or f"{scratch}/libucp" in jobs.proc(pid, "maps")
        jobs.eventually(lambda: is_settled(pid), 10)
        assert jobs.gdb(pid, f"mpi-record --source ucx {scratch}/raw").returncode == 0
    save(arguments.name, scratch / "raw", [scratch, *([mpi.name] if "/" in mpi.name else [])])


def is_settled(pid):
    """Rank 0 is in its last send, and has the first message of rank 2's collective."""
    operations = [operation for _, _, operation in jobs.look_directly(pid).operations()]
    return any(op.waited_on and op.tag == 10 for op in operations) and any(op.internal for op in operations)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("mpi")
    parser.add_argument("variables", nargs="*")
    parser.add_argument("--libraries", type=Path)
    with tempfile.TemporaryDirectory() as folder:
        record(parser.parse_intermixed_args(), Path(folder))
