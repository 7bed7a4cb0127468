"""A small cluster on this machine: a login node and three compute nodes, with real ssh and real Slurm.

Each node has its own network, host name, mounts and process ids, so it sees only its own ranks. The
namespaces have no names: each lasts as long as its first process, which ends when our pipe to it closes,
and the kernel then ends everything inside. Even a test run that is killed leaves nothing behind.
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jobs

NAMES = ("node1", "node2", "node3")
NETWORK = "10.77.0"
NAMESPACES = ("--net", "--uts", "--ipc", "--mount", "--pid")
# The nodes share a kernel, which the MPIs must not take for shared memory.
OVER_TCP = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader,tcp", "UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "eth0"}
# Scripts for three ranks. In the second, ranks 0 and 1 are deadlocked whatever rank 2 does.
RING = "* ready; 0 recv 0 1 10 4; 1 recv 0 2 11 4; 2 recv 0 0 12 4"
PAIR = "* ready; 0 recv 0 1 10 4; 1 recv 0 0 11 4; 2 compute"
OTHER_VERSION = (
    f"exec {shlex.quote(sys.executable)} -c \"import mpiqueues; mpiqueues.__version__ = '0.0.0'; "
    'from mpiqueues.cli.main import main; main()" "$@"'
)
GARBLED = r"""real "$@" | sed -u 's/ eJ/ AJ/'"""
BOOT = """
hostname "$1"
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
mount -t sysfs sysfs /sys
mount --bind "$2/hosts" /etc/hosts
mount --bind "$2/passwd" /etc/passwd
mkdir /run/sshd /run/munge
ip link set lo up
echo up
exec env --ignore-signal=CHLD cat
"""
SSH_CONFIG = """
IdentityFile {folder}/user_key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile {folder}/known_hosts
GlobalKnownHostsFile /dev/null
KexAlgorithms curve25519-sha256
"""
SSHD_CONFIG = """
HostKey {node}/host_key
AuthorizedKeysFile {folder}/user_key.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
MaxStartups 100
SetEnv {variables}
"""
SLURM_CONFIG = """
ClusterName=testbed
SlurmctldHost=login
SlurmUser=root
StateSaveLocation={folder}/state
SlurmdSpoolDir=/run/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
TmpFS=/run
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=1
NodeName=node[1-3] CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


class Node:
    def __init__(self, name, address, folder, env):
        self.name, self.address, self.env = name, address, env
        self.folder = folder / name
        self.folder.mkdir()
        self._started, self.neighbours = [], []
        self._unshare = subprocess.Popen(
            ["unshare", *NAMESPACES, "--fork", "--kill-child", "--mount-proc", "sh", "-ec", BOOT, "sh", name, folder],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True,
        )  # fmt: skip
        assert self._unshare.stdout.readline() == b"up\n", "the testbed takes root, to make namespaces"
        (self.init,) = [pid for pid in _pids() if _parent(pid) == self._unshare.pid]
        self._namespace = os.readlink(f"/proc/{self.init}/ns/pid")

    def command(self, *words):
        return ["nsenter", f"--target={self.init}", *NAMESPACES, f"--wdns={self.folder}", *map(str, words)]

    def run(self, *words, env=None, **options):
        return jobs.run(*self.command(*words), env={**self.env, **(env or {})}, stdin=subprocess.DEVNULL, **options)

    def must(self, *words):
        result = self.run(*words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def serve(self, *words):
        with open(self.folder / f"{os.path.basename(words[0])}.log", "a") as log:
            self._started.append(
                subprocess.Popen(
                    self.command(*words), env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                    start_new_session=True,
                )
            )  # fmt: skip

    def listens(self, port):
        return f":{port:04X} 00000000:0000 0A" in Path(f"/proc/{self.init}/net/tcp").read_text()

    def is_retransmitting(self):
        return "backoff:" in self.must("ss", "--tcp", "--info", "--numeric")

    def processes(self, name=None):
        """This node's living processes, by the ids that they have outside it."""
        found = []
        for pid in _pids():
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{pid}/ns/pid") == self._namespace and jobs.state(pid):
                    found += [pid] if name in (None, Path(f"/proc/{pid}/comm").read_text().strip()) else []
        return found

    @contextlib.contextmanager
    def unplugged(self):
        self.must("ip", "link", "set", "eth0", "down")
        try:
            yield
        finally:
            self.must("ip", "link", "set", "eth0", "up")
            for node in self.neighbours:  # They would remember for a while that it could not be reached.
                node.must("ip", "neighbour", "flush", "to", self.address)

    @contextlib.contextmanager
    def cut_off_from(self, other):
        """Frames for the other node go to an address that nobody has, so they are lost with no error."""
        entry = (other.address, "dev", "eth0")
        self.must("ip", "neighbour", "replace", *entry, "lladdr", "02:00:00:00:00:01", "nud", "permanent")
        try:
            yield
        finally:
            self.must("ip", "neighbour", "delete", *entry)

    def close(self):
        self._unshare.stdin.close()
        for process in (*self._started, self._unshare):
            process.wait(60)
        self._unshare.stdout.close()


def _pids():
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _parent(pid):
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    return None


def send(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def path_with_mpiqueues():
    """A PATH on which `mpiqueues` is the one under test."""
    folder = Path(tempfile.mkdtemp(dir=jobs.SCRATCH.name))
    script(folder / "mpiqueues", f'exec {shlex.join(jobs.MPIQUEUES)} "$@"')
    return f"{folder}:{os.environ['PATH']}"


@contextlib.contextmanager
def fifo(path):
    """A script that is written while it runs. Yields the function that adds lines to it."""
    os.mkfifo(path)
    with open(os.open(path, os.O_RDWR), "w") as file:
        yield lambda lines: print(lines.replace(";", "\n"), file=file, flush=True)


def check_ring(report, job):
    assert not report.get("problems")
    diagnosis = report["diagnosis"]
    assert (diagnosis["verdict"], diagnosis["stuck"], diagnosis["unseen"]) == ("deadlock", [0, 1, 2], [])
    for rank, process in enumerate(report["processes"]):
        assert (process["world_rank"], process["host"], process["pid"]) == (rank, NAMES[rank], job.pids[rank])
        receives = [(op["peer"], op["tag"]) for comm in process["communicators"] for op in comm["receives"]]
        assert receives == [((rank + 1) % 3, 10 + rank)]


def check_pair_without_node3(report, message):
    assert (report["diagnosis"]["stuck"], report["diagnosis"]["unseen"]) == ([0, 1], [2])
    (problem,) = report["problems"]
    assert problem.startswith("node3 could not be read") and message in problem, problem


class Job(jobs.Job):
    """A command on one node. `pid` and `pids` are as the nodes see them."""

    def __init__(self, node, command, env=None):
        announced = ["sh", "-c", 'echo "launcher $$"; exec "$@"', "sh", *command]
        super().__init__(node.command(*announced), {**node.env, **(env or {})})

    @property
    def pid(self):
        return int(self.output.split()[1])


class Cluster:
    def __init__(self, folder):
        self.folder, self.everyone = folder, []
        self.ssh = str(folder / "ssh")
        self._shared = {
            **jobs.SMALL_MACHINE,
            **OVER_TCP,
            "OMPI_MCA_plm_rsh_agent": self.ssh,
            "PRTE_MCA_plm_ssh_agent": self.ssh,
            "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin",
            "MPIQUEUES_CACHE": os.path.join(jobs.SCRATCH.name, "cache"),
        }
        self.env = {
            **{name: value for name, value in os.environ.items() if not name.startswith("SLURM_")},
            **self._shared,
            "HOME": str(folder),
            "MPIQUEUES_SSH": self.ssh,
            "SLURM_CONF": str(folder / "slurm.conf"),
        }
        self._slurm = False

    def boot(self):
        addresses = {name: f"{NETWORK}.{number}" for number, name in enumerate(("login", *NAMES), 10)}
        hosts = "".join(f"{address} {name} {name}.testbed\n" for name, address in addresses.items())
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{hosts}")
        # A home of our own, so that no login script of the user's runs.
        others = [line for line in Path("/etc/passwd").read_text().splitlines(True) if not line.startswith("root:")]
        (self.folder / "passwd").write_text("".join([f"root:*:0:0::{self.folder}:/bin/sh\n", *others]))
        for name, address in addresses.items():
            self.everyone.append(Node(name, address, self.folder, self.env))
        self.login, *self.nodes = self.everyone
        self._wire()
        self._start_ssh()

    def _wire(self):
        self.login.must("ip", "link", "add", "name", "eth0", "type", "bridge")
        for node in self.nodes:
            # Both ends are made inside namespaces of ours, never on this machine's own network.
            jobs.run(
                "nsenter", f"--target={self.login.init}", "--net", "ip", "link", "add", "name", node.name, "up",
                "master", "eth0", "type", "veth", "peer", "name", "eth0", "netns", node.init, env=self.env, check=True,
            )  # fmt: skip
        for node in self.everyone:
            node.neighbours = [other for other in self.everyone if other is not node]
            node.must("sh", "-ec", f"ip address add {node.address}/24 dev eth0; ip link set eth0 up")

    def _start_ssh(self):
        def key(path):
            jobs.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path, check=True)
            return Path(f"{path}.pub").read_text()

        key(self.folder / "user_key")
        known = [f"{n.name},{n.name}.testbed,{n.address} {key(n.folder / 'host_key')}" for n in self.nodes]
        (self.folder / "known_hosts").write_text("".join(known))
        (self.folder / "ssh_config").write_text(SSH_CONFIG.format(folder=self.folder))
        script(self.folder / "ssh", f'exec /usr/bin/ssh -F {self.folder}/ssh_config "$@"')
        variables = " ".join(f'"{name}={value}"' for name, value in self._shared.items())
        for node in self.nodes:
            config = node.folder / "sshd_config"
            config.write_text(SSHD_CONFIG.format(node=node.folder, folder=self.folder, variables=variables))
            node.serve("/usr/sbin/sshd", "-D", "-e", "-f", config)
        jobs.eventually(lambda: all(node.listens(22) for node in self.nodes))

    def start_slurm(self):
        (self.folder / "slurm.conf").write_text(SLURM_CONFIG.format(folder=self.folder))
        # It is named only so that slurmd does not look for one; no plugin here uses control groups.
        (self.folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        key = self.folder / "munge.key"
        key.write_bytes(os.urandom(128))
        key.chmod(0o600)
        for node in self.everyone:
            files = ("--seed-file=/run/munge/seed", "--log-file=/run/munge/log", f"--key-file={key}")
            node.serve("munged", "--foreground", "--force", *files)
        jobs.eventually(lambda: all(node.run("munge", "-n").returncode == 0 for node in self.everyone))
        self.login.serve("slurmctld", "-D")
        jobs.eventually(lambda: self.login.listens(6817))
        for node in self.nodes:
            node.serve("slurmd", "-D")
        self._slurm = True
        self.wait_until_idle()

    @contextlib.contextmanager
    def configured(self, line):
        """With one more line in slurm.conf."""
        path = self.folder / "slurm.conf"

        def load(text):
            path.write_text(text)
            self.login.must("scontrol", "reconfigure")
            self.wait_until_idle()

        usual = path.read_text()
        load(f"{usual}{line}\n")
        try:
            yield
        finally:
            load(usual)

    def wait_until_idle(self):
        def idle():
            return self.login.must("sinfo", "--noheader", "--Node", "--format=%T").split() == ["idle"] * len(NAMES)

        jobs.eventually(idle)

    def mpirun(self, mpi, hosts=NAMES):
        """A launcher that puts one rank on each of the hosts, in order."""
        if mpi == jobs.MPICH:
            return [mpi.tool("mpirun"), "-launcher-exec", self.ssh, "-hosts", ",".join(hosts), "-n", len(hosts)]
        return [mpi.tool("mpirun"), "--host", ",".join(hosts), "--bind-to", "none", "-n", len(hosts)]

    def ranks(self, name="script"):
        return [pid for node in self.everyone for pid in node.processes(name)]

    @contextlib.contextmanager
    def started(self, node, command, size=3, env=None):
        """On the way out, ends whatever has appeared on the nodes since."""
        before = set(self.ranks(None))
        queued = self._queue()
        job = Job(node, command, env)
        try:
            job.wait_until_ready(size)
            jobs.step_back(pid for pid in set(self.ranks(None)) - before if "libmpi" in jobs.proc(pid, "maps"))
            yield job
        finally:
            if ours := self._queue() - queued:
                self.login.run("scancel", *ours)
                jobs.eventually(lambda: not ours & self._queue())

            def all_ended():
                send(left := set(self.ranks(None)) - before - set(self.ranks("slurmd")), signal.SIGKILL)
                return not left

            jobs.eventually(all_ended)
            job.launcher.wait(60)

    def _queue(self):
        return set(self.login.must("squeue", "--noheader", "--format=%A").split()) if self._slurm else set()

    def show(self, *arguments, on=None, verdict=None, **options):
        """The report of `mpiqueues show`, once the ranks have settled. It must have `verdict`, if that is given."""
        jobs.settle(self.ranks())
        result = (on or self.login).run(*jobs.MPIQUEUES, "show", "--json", *arguments, **options)
        assert result.stdout, result.stderr
        report = json.loads(result.stdout)
        found = report["diagnosis"]["verdict"]
        assert result.returncode == {"deadlock": 3, "unknown": 4}.get(found, 0)
        assert verdict in (None, found), (report["diagnosis"], report.get("problems"))
        return report

    def collector_that(self, node, misbehaves):
        """For --remote-command: mpiqueues, but for some lines of shell on one node."""
        path = self.folder / f"collector-{time.monotonic_ns()}"
        real = f'{shlex.join(jobs.MPIQUEUES)} "$@"'
        return script(path, f'real() {{ {real}; }}\n[ "$(hostname)" = {node} ] || exec {real}\n{misbehaves}')


@contextlib.contextmanager
def cluster(slurm=False):
    with tempfile.TemporaryDirectory(prefix="mpiqueues-testbed-") as folder:
        made = Cluster(Path(folder))
        try:
            made.boot()
            if slurm:
                made.start_slurm()
            yield made
        finally:
            for node in made.everyone:
                node.close()


def check_variables_and_gdb(cluster, job, *target):
    """For tests/programs/differ.c: the variable is read on the nodes, and the report's hint leads gdb to it."""
    jobs.settle(job.pids.values())
    report = cluster.login.run(*jobs.MPIQUEUES, "show", *target).stdout
    assert "cells is 0 on rank 2, and 64 on ranks 0-1" in report, report
    hint = shlex.split(report.partition("look closer: mpiqueues ")[2].partition("\n")[0])
    assert hint == ["gdb", "2", *target]
    # `script` gives it a terminal, as a user has.
    command = shlex.quote(shlex.join([*jobs.MPIQUEUES, *hint]))
    typed = r"printf 'set pagination off\nprint cells + 7\nshell hostname\ndetach\nquit\n'"
    output = cluster.login.run("sh", "-c", f"{typed} | TERM=dumb script -qec {command} /dev/null").stdout
    assert "$1 = 7" in output and "\nnode3\n" in output, output
