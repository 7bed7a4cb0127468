"""One job on three nodes, read through real ssh."""

import base64
import json
import shlex
import signal
import time
import zlib

import network_faults
import pytest

import mpiqueues
from mpiqueues import codec

import jobs
import testbed
from jobs import MPICH, MPIQUEUES, OPENMPI
from testbed import NAMES, PAIR, RING

EVERY_NODE = ("--hosts", "node[1-3]")


@pytest.fixture(scope="module")
def cluster():
    with testbed.cluster() as made:
        yield made


def launch(cluster, mpi, script, node=None, track=False, hosts=NAMES):
    tracker = [*MPIQUEUES, "track"] if track else []
    command = [*cluster.mpirun(mpi, hosts), *tracker, *jobs.script_command(mpi, script)]
    return cluster.started(node or cluster.login, command, len(hosts))


class TestRing:
    @pytest.fixture(scope="class")
    @staticmethod
    def job(cluster):
        with launch(cluster, OPENMPI, RING) as job:
            yield job

    def test_by_node_set(self, cluster, job):
        testbed.check_ring(cluster.show(*EVERY_NODE, verdict="deadlock"), job)

    def test_by_host_file_that_names_a_node_twice(self, cluster, job):
        path = cluster.folder / "my hosts; $(touch x)"
        path.write_bytes(b"# ours\r\nnode1 slots=4\r\nnode2:4\r\nnode2\r\nnode3\r\nnode3.testbed\r\n")
        testbed.check_ring(cluster.show("--hostfile", path, "--fanout=2", verdict="deadlock"), job)

    @pytest.mark.parametrize("gateway", ["node1", "absent"])
    def test_through_a_gateway_or_else_past_it(self, cluster, job, gateway):
        folder = cluster.folder / gateway / "site"
        folder.mkdir(parents=True)
        (folder / "topology.conf").write_text(f"[routes]\nlogin: {gateway}\n{gateway}: node[2-3]\n")
        noting = f'echo "${{SSH_CLIENT%% *}}" >> {folder}/$(hostname); exec {shlex.join(MPIQUEUES)} "$@"'
        collector = testbed.script(folder / "collector", noting)
        env = {"CLUSTERSHELL_CFGDIR": str(folder), "CLUSTERSHELL_GW_LOG_DIR": str(folder)}
        testbed.check_ring(cluster.show(*EVERY_NODE, "--remote-command", collector, env=env), job)
        relay = cluster.nodes[0] if gateway == "node1" else cluster.login
        callers = [set((folder / name).read_text().split()) for name in NAMES]
        assert callers == [{cluster.login.address}, {relay.address}, {relay.address}]

    def test_by_a_launcher_with_no_rank_on_its_node(self, cluster, job):
        testbed.check_ring(cluster.show(job.pid, verdict="deadlock"), job)

    def test_a_rank_alone_says_which_are_unseen(self, cluster, job):
        report = cluster.show(job.pids[1], on=cluster.nodes[1])
        assert report["diagnosis"]["verdict"] != "deadlock"
        assert report["diagnosis"]["unseen"] == [0, 2]
        assert "--hosts" in report["problems"][0]

    def test_a_cycle_through_a_node_that_is_down_is_not_a_deadlock(self, cluster, job):
        with cluster.nodes[2].unplugged():
            report = cluster.show(*EVERY_NODE, "--node-timeout=5")
        assert (report["diagnosis"]["stuck"], report["diagnosis"]["unseen"]) == ([], [2])
        assert report["diagnosis"]["verdict"] != "deadlock"
        (problem,) = report["problems"]
        assert problem.startswith("node3 could not be read")

    def test_a_path_with_shell_characters_and_a_noisy_login(self, cluster, job):
        path = cluster.folder / 'it\'s a "tool" $(touch hit) `touch hit`; %h *'
        noise = "echo Welcome; echo Maintenance >&2; printf 'no newline'"
        testbed.script(path, f'{noise}; exec {shlex.join(MPIQUEUES)} "$@"')
        testbed.check_ring(cluster.show(*EVERY_NODE, "--remote-command", path, verdict="deadlock"), job)
        assert not list(cluster.folder.rglob("hit"))

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["--hosts", "node1;touch hit"], "not a host name"),
            (["--hosts", "$(touch hit)"], "not a host name"),
            (["--hosts=-oProxyCommand=touch hit"], "not a host name"),
            (["--hosts", "node[1-"], "not a node set"),
            (["--hosts", "node[1-999999999]"], "too many hosts"),
            (["--hosts", "nowhere[1-2]"], "likewise nowhere2"),
            (["--hosts", "node1", "--job", "x'; touch hit; '"], "no such MPI job"),
            (["--hosts", "node1", "--remote-command", "/absent"], "not found"),
        ],
    )
    def test_bad_input_gets_one_message(self, cluster, job, arguments, message):
        result = cluster.login.run(*MPIQUEUES, "show", *arguments)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1), result.stderr
        assert message in result.stderr
        assert not list(cluster.folder.rglob("hit"))

    def test_without_ssh(self, cluster, job):
        result = cluster.login.run(*MPIQUEUES, "show", *EVERY_NODE, env={"MPIQUEUES_SSH": "/absent"})
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert "MPIQUEUES_SSH" in result.stderr


def misshapen(jobs, ranks):
    heading = {"version": mpiqueues.__version__, "machine": "m", "problems": [], "value": None}
    text = base64.b64encode(zlib.compress(json.dumps({**heading, "jobs": jobs, "ranks": ranks}).encode())).decode()
    return f"while read x; do n=$((n + 1)); echo @mpiqueues node3 $n {text}; echo @mpiqueues node3 $n .; done"


class TestOneBadNode:
    @pytest.fixture(scope="class")
    @staticmethod
    def job(cluster):
        with launch(cluster, OPENMPI, PAIR) as job:
            yield job

    @pytest.mark.parametrize(
        ("behaviour", "message"),
        [
            pytest.param("exec sleep 600", "did not answer in 5 s", id="slow"),
            pytest.param(testbed.OTHER_VERSION, "runs mpiqueues 0.0.0", id="other version"),
            pytest.param("exec cat /dev/zero", "over the limit", id="one endless line"),
            pytest.param(f"exec yes {'x' * 200} >&2", "over the limit", id="endless errors"),
            pytest.param(testbed.GARBLED, "damaged", id="garbled"),
            pytest.param("echo @mpiqueues node3 1 eJyr", "cut short", id="cut short"),
            pytest.param(misshapen({}, [{"world_rank": "two"}]), "damaged", id="wrong type"),
            pytest.param(misshapen({"a\0b": ""}, []), "damaged", id="impossible key"),
        ],
    )
    def test_it_is_named_and_the_rest_is_diagnosed(self, cluster, job, behaviour, message):
        collector = cluster.collector_that("node3", behaviour)
        patience = 5 if "did not answer" in message else 60
        report = cluster.show(
            *EVERY_NODE, "--remote-command", collector, f"--node-timeout={patience}", verdict="deadlock"
        )
        testbed.check_pair_without_node3(report, message)

    def test_an_interrupted_look_shows_what_has_arrived(self, cluster, job):
        hangs_on_node3 = cluster.collector_that("node3", "exec sleep 600")
        noting = f'{hangs_on_node3} "$@" | tee answer-$(hostname)'
        collector = testbed.script(cluster.folder / "noting", noting)
        show = [*MPIQUEUES, "show", "--json", *EVERY_NODE, "--node-timeout=600", "--remote-command", collector]
        with cluster.started(cluster.login, ["env", "--default-signal=INT", *show], 0) as looking:
            answers = [cluster.folder / f"answer-{name}" for name in NAMES[:2]]
            jobs.eventually(lambda: all(path.exists() and path.read_text().endswith(" 1 .\n") for path in answers))
            time.sleep(0.5)  # For them to travel.
            cluster.login.must("sh", "-c", f"kill -INT {looking.pid}")
            assert looking.launcher.wait(60) == 130, looking.output
        report = json.loads(looking.output.partition("\n")[2])
        assert [process["world_rank"] for process in report["processes"]] == [0, 1]
        assert (report["diagnosis"]["stuck"], report["diagnosis"]["unseen"]) == ([], [2])
        assert "interrupted" in report["problems"][0] and report["problems"][1].startswith("node3")


@pytest.mark.parametrize(("mpi", "home"), [(OPENMPI, "node1"), (MPICH, "node1"), (MPICH, "login")], ids=str)
def test_by_the_launcher(cluster, mpi, home):
    node = cluster.login if home == "login" else cluster.nodes[0]
    with launch(cluster, mpi, RING, node, track=mpi == MPICH) as job:
        testbed.check_ring(cluster.show(job.pid, on=node, verdict="deadlock"), job)


def test_one_collector_serves_a_node_and_the_verdict_is_that_of_one_node(cluster):
    """Untracked MPICH has no counters of its own, so the proof rests on hardware ones that last between looks."""
    with jobs.scripted(MPICH, 3, RING) as job:
        alone = json.loads(jobs.run(*MPIQUEUES, "show", "--json", job.settle().launcher.pid).stdout)
    log = cluster.folder / "starts"
    noting = testbed.script(cluster.folder / "counting", f'hostname >> {log}; exec {shlex.join(MPIQUEUES)} "$@"')
    with launch(cluster, MPICH, RING):
        before = set(cluster.ranks(None))
        spread = cluster.show(*EVERY_NODE, "--remote-command", noting, verdict=alone["diagnosis"]["verdict"])
        jobs.eventually(lambda: set(cluster.ranks(None)) <= before)
    assert sorted(log.read_text().split()) == list(NAMES)
    assert [p["change"].get("same_call") for p in spread["processes"]] == [
        p["change"].get("same_call") for p in alone["processes"]
    ]


def test_a_connection_that_is_still_being_made_to_a_third_rank_costs_no_proof(cluster):
    """MPICH connects to all ranks as it starts, and rank 2 makes no call in which it could answer."""
    with launch(cluster, MPICH, PAIR):
        assert cluster.show(*EVERY_NODE, verdict="deadlock")["diagnosis"]["stuck"] == [0, 1]


def test_two_jobs_on_the_same_nodes(cluster):
    with launch(cluster, OPENMPI, RING) as ring, launch(cluster, OPENMPI, "* ready; * compute") as computing:
        result = cluster.login.run(*MPIQUEUES, "show", *EVERY_NODE)
        assert result.returncode == 1 and "--job KEY" in result.stderr
        keys = [line.split()[0] for line in result.stderr.splitlines()[1:]]
        reports = [cluster.show(*EVERY_NODE, "--job", key) for key in keys]
        found = [{p["world_rank"]: p["pid"] for p in report["processes"]} for report in reports]
        assert found in ([ring.pids, computing.pids], [computing.pids, ring.pids])
        testbed.check_ring(cluster.show(ring.pid, verdict="deadlock"), ring)


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_watch_ends_its_job_on_every_node_and_no_other(cluster, mpi):
    output = cluster.folder / f"{mpi}.json"
    watch = [*MPIQUEUES, "watch", "--timeout=1", "--output", output, *(["--track"] if mpi == MPICH else []), "--"]
    with launch(cluster, OPENMPI, "* ready; * compute"):
        others = cluster.ranks()
        with cluster.started(cluster.login, [*watch, *cluster.mpirun(mpi), *jobs.script_command(mpi, RING)]) as job:
            assert job.launcher.wait(120) == 3, job.output
            assert cluster.ranks() == others
            testbed.check_ring(json.loads(output.read_text()), job)


def test_the_check_compares_ranks_on_different_nodes(cluster):
    output = cluster.folder / "check.json"
    program = jobs.script_command(OPENMPI, "* ready; 0 send 0 2 7 4; 1 send 0 2 8 4; 2 recv 0 1 8 4")
    command = [*MPIQUEUES, "watch", "--check", "--output", output, "--", *cluster.mpirun(OPENMPI), *program]
    with cluster.started(cluster.login, command) as job:
        assert job.launcher.wait(120) == 6, job.output
    (finding,) = json.loads(output.read_text())["diagnosis"]["findings"]
    assert "rank 2 never received 1 message with tag 7 that rank 0 sent" in finding["message"]


def test_watch_ends_ranks_whose_daemon_does_not(cluster):
    output, cores = cluster.folder / "daemon.json", cluster.folder / "the cores; $(touch hit)"
    watch = [*MPIQUEUES, "watch", "--timeout=2", "--output", output, "--cores", cores, "--track", "--"]
    command = [*watch, *cluster.mpirun(OPENMPI), *jobs.script_command(OPENMPI, RING)]
    with cluster.started(cluster.login, command) as job:
        testbed.send(cluster.nodes[2].processes("orted") + cluster.nodes[2].processes("prted"), signal.SIGSTOP)
        assert job.launcher.wait(120) == 3, job.output
        assert not cluster.ranks()
        assert all(process["tracked"] for process in json.loads(output.read_text())["processes"])
        assert sorted(path.name for path in cores.iterdir()) == ["core.0", "core.1", "core.2"]


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_lost_packets_are_blamed_on_the_network(cluster, mpi):
    """Debian's Open MPI counts messages, and its MPICH is read through UCX."""
    node1, node2, node3 = cluster.nodes
    with network_faults.steps() as steps:
        rank = f"exec {jobs.build(mpi, 'script.c')} {steps.folder}/${{OMPI_COMM_WORLD_RANK:-$PMI_RANK}}"
        with cluster.started(cluster.login, [*cluster.mpirun(mpi), testbed.script(steps.folder / "rank", rank)]) as job:
            with node1.cut_off_from(node2), node3.cut_off_from(node2):
                steps.begin(job, network_faults.CORRECT["two-senders"])
                jobs.eventually(lambda: node1.is_retransmitting() and node3.is_retransmitting())
                diagnosis = codec.loads(json.dumps(cluster.show(*EVERY_NODE)), "show").diagnosis
            steps.finish(job)
    network_faults.assert_blames_the_network(diagnosis, "rank 0 on node1 to rank 1 on node2 (tcp, eth0)")
    assert f"port eth0 of node1 gets no answer from {node2.address}, and TCP is retransmitting" in diagnosis.clues
    assert diagnosis.clues[-1].startswith("all of the trouble is at") and diagnosis.clues[-1].endswith("node2")


def test_variables_and_gdb(cluster):
    with cluster.started(cluster.login, [*cluster.mpirun(OPENMPI), jobs.build(OPENMPI, "differ.c")]) as job:
        testbed.check_variables_and_gdb(cluster, job, "--hosts", "node[1-3]")
