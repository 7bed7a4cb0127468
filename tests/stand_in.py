"""Stands in for a launcher that CI cannot install. It acts by the name under which it is run.

As a rank's parent it is started by Open MPI's mpirun, whose variables it hides behind those of the other launcher.
Intel's are as seen on a run of 2021.17. Flux's, and its commands, follow its manual.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

FOLDER, NAME = os.path.split(sys.argv[0])
FLUX_JOB, FLUX_NODES = "\u01922sZ9fD", ["node1", "node2", "node3"]


def variables(rank):
    return {
        "hydra_pmi_proxy": {
            "PMI_RANK": rank,
            "PMI_SIZE": "3",
            "MPI_LOCALNRANKS": "1",
            "HYDRA_BSTRAP_PGID": "0",
            "HYDRA_BSTRAP_PROXY_ID": rank,
            "I_MPI_HYDRA_UUID": "0e000000-66c7-5154-8563-0600b3a5be1b",
        },
        "flux-shell": {
            "FLUX_JOB_ID": FLUX_JOB,
            "FLUX_TASK_RANK": rank,
            "FLUX_JOB_SIZE": "3",
            "FLUX_JOB_NNODES": "3",
            "FLUX_URI": "local:///run/flux/local",
            "PALS_APID": "81604378624",
            "PALS_RANKID": rank,
        },
        "palsd": {"PALS_APID": "1bfa8ab0-3232-4f65", "PALS_RANKID": rank, "PBS_JOBID": "4321.server"},
    }[NAME]


def serve_flux_exec(rank):
    server = socket.socket(socket.AF_UNIX)
    server.bind(f"{FOLDER}/shell{rank}")
    server.listen()

    def run(client):
        with client:
            words = json.loads(client.recv(1 << 16, socket.MSG_PEEK).partition(b"\n")[0])
            client.recv(len(json.dumps(words)) + 1)
            subprocess.run(words, stdin=client, stdout=client, stderr=client, check=False)

    def answer():
        while True:
            threading.Thread(target=run, args=server.accept()[:1], daemon=True).start()

    threading.Thread(target=answer, daemon=True).start()


def be_parent(command):
    rank = os.environ["OMPI_COMM_WORLD_RANK"]
    if NAME == "flux-shell":
        serve_flux_exec(rank)
    environment = {"HIDDEN_" * name.startswith(("OMPI_", "PMIX_")) + name: value for name, value in os.environ.items()}
    environment.update(variables(rank), LD_PRELOAD=f"{FOLDER}/unhide.so")
    sys.exit(subprocess.run(command, env=environment, check=False).returncode)


def flux_exec(places, command):
    clients = []
    for part in places.split(","):
        first, _, last = part.partition("-")
        for place in range(int(first), int(last or first) + 1):
            clients.append(socket.socket(socket.AF_UNIX))
            clients[-1].connect(f"{FOLDER}/shell{place}")
            clients[-1].sendall(json.dumps(command).encode() + b"\n")
    # As the real one does through stdio: a line at a time to a terminal, and never before the end to a pipe.
    output = open(1, "w", buffering=1 if os.isatty(1) else 1 << 20)  # noqa: SIM115
    readers = [threading.Thread(target=output.writelines, args=[client.makefile()]) for client in clients]
    for reader in readers:
        reader.start()
    while data := os.read(0, 1 << 16):
        for client in clients:
            client.sendall(data)
    for client, reader in zip(clients, readers):
        client.shutdown(socket.SHUT_WR)
        reader.join()
    output.close()


def be_flux(words):
    if words == ["jobs", "--no-header", "--format={state}", FLUX_JOB]:
        print("RUN")
    elif words == ["hostlist", "--expand", FLUX_JOB]:
        print(*FLUX_NODES)
    elif words[0] == "exec" and "REFUSE_GUESTS" in os.environ:  # As before 0.84.
        sys.exit("flux-exec: Error: rank 0: /bin/sh: Operation not permitted")
    elif words[:2] == ["exec", f"--jobid={FLUX_JOB}"] and words[3] == "--dir=/":
        flux_exec(words[2].removeprefix("--rank="), words[4:])
    else:
        sys.exit(f"flux-{words[0]}: ERROR: JobID {words[-1]} unknown")


def install(folder):
    """A script's process bears the script's name."""
    for name in ("hydra_pmi_proxy", "flux-shell", "palsd", "flux"):
        (folder / name).write_text(f"#!{sys.executable}\n{Path(__file__).read_text()}")
        (folder / name).chmod(0o755)
    source = Path(__file__).parent / "programs" / "unhide.c"
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", folder / "unhide.so"], check=True)


if __name__ == "__main__":
    (be_flux if NAME == "flux" else be_parent)(sys.argv[1:])
