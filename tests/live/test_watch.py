"""`mpiqueues watch` on one machine, and the ways to read ranks that are hard to reach."""

import contextlib
import json
import os
import pty
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mpiqueues.base import paths
from mpiqueues.launch.tracking import variants

import jobs
import testbed
from jobs import MPICH, MPIQUEUES, OPENMPI, UCX

WATCH = [*MPIQUEUES, "watch"]
CYCLE = "* ready; 0 recv 0 1 10 4; 1 recv 0 0 11 4"
# Prints the signals that it gets, in order, up to SIGTERM.
LISTENER = """
import os, signal, sys
if sys.argv[1:]:
    os.setpgid(0, 0)
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
with open("log", "w", buffering=1) as log:
    print("listening", file=log)
    while (number := signal.sigwait(wanted)) != signal.SIGTERM:
        print(number.name, file=log)
sys.exit(42)
"""


@pytest.fixture
def output(tmp_path):
    return tmp_path / "report.json"


@contextlib.contextmanager
def watched(output, mpi, command, *options, size=2):
    watch = [*WATCH, "--timeout=1", "--output", str(output), *map(str, options), "--"]
    with jobs.started([*watch, *command], size, mpi.env) as job:
        yield job


@pytest.mark.parametrize(
    ("mpi", "options", "variables"),
    [
        (OPENMPI, "--mca mca_base_env_list A=1;LD_PRELOAD=libm.so.6", {}),
        (
            OPENMPI,
            "",
            {"OMPI_MCA_mca_base_env_list": "LD_PRELOAD=libm.so.6,A=1", "OMPI_MCA_mca_base_env_list_delimiter": ","},
        ),
        (OPENMPI, "", {"OMPI_MCA_mca_base_param_files": "settings"}),
        (OPENMPI, "-x A=1 -x LD_PRELOAD=libm.so.6", {}),
        (MPICH, "-genv A 1 -genv LD_PRELOAD libm.so.6", {}),
    ],
    ids=str,
)
def test_track_keeps_the_variables_that_the_user_passes_on(mpi, options, variables, tmp_path):
    (tmp_path / "settings").write_text("mca_base_env_list = A=1;LD_PRELOAD=libm.so.6\n")
    command = [*mpi.launcher(1), *options.split(), "printenv", "A", "LD_PRELOAD"]
    result = jobs.run(*WATCH, "--track", "--", *command, env={**mpi.env, **variables}, cwd=tmp_path)
    assert result.stdout.split() == ["1", f"{paths.built(variants.MPI3)}:libm.so.6"], result.stderr


def scripted(mpi, script):
    return [*mpi.launcher(2), *jobs.script_command(mpi, script)]


def check_cycle(report, job=None):
    assert (report["diagnosis"]["verdict"], report["diagnosis"]["stuck"]) == ("deadlock", [0, 1])
    for rank, process in enumerate(report["processes"]):
        receives = [(op["peer"], op["tag"]) for comm in process["communicators"] for op in comm["receives"]]
        assert receives == [(1 - rank, 10 + rank)]
        assert job is None or process["pid"] == job.pids[rank]


def check_ended_cycle(output):
    """The saved report has the cycle and each rank's line, and no rank is left."""
    report = json.loads(output.read_text())
    check_cycle(report)
    for process in report["processes"]:
        assert process["call"]["line"] == jobs.line_of("script.c", "MPI_Recv(RECEIVE")
        assert not jobs.state(process["pid"])


def ended_with(job, status):
    assert job.launcher.wait(120) == status, job.output
    assert not any(map(jobs.state, job.pids.values()))


def outlast(job, snapshots=4):
    """Wait until the watchdog has had every chance to end the job: each snapshot spans half a second or more."""
    for _ in range(snapshots):
        before = job.output.count("as asked")
        job.launcher.send_signal(signal.SIGUSR1)
        jobs.eventually(lambda n=before: job.launcher.poll() is not None or job.output.count("as asked") > n)
        assert job.launcher.poll() is None, job.output


def test_input_output_and_status_pass_through(tmp_path):
    command = [*WATCH, "--", "sh", "-c", "cat; echo oops >&2; exit 7"]
    result = subprocess.run(command, input=b"a\0\xff\n", capture_output=True, cwd=tmp_path, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (7, b"a\0\xff\n", b"oops\n")
    assert not list(tmp_path.iterdir())


def test_the_launcher_inherits_the_environment():
    env = {"PATH": os.defpath, "PYTHONPATH": str(jobs.ROOT), "ODD": "a=b\nc"}
    assert jobs.run(*WATCH, "--", "env", env=env).stdout == jobs.run("env", env=env).stdout


def test_the_launcher_inherits_blocked_and_ignored_signals():
    def masks(*prefix):
        words = jobs.run("nohup", *prefix, "grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status").stdout.split()
        return [int(word, 16) % (1 << 31) for word in words[1::2]]  # The next two are the C library's own.

    assert masks(*WATCH, "--") == masks() != []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL, signal.SIGPIPE])
def test_death_by_a_signal_passes_through(number):
    die = f"import os, signal; {number} == 9 or signal.signal({number}, signal.SIG_DFL); os.kill(os.getpid(), {number})"
    assert jobs.run(*WATCH, "--", sys.executable, "-c", die).returncode == -number


@contextlib.contextmanager
def listening(folder, *arguments):
    """The listener under watch, in the foreground of a terminal."""
    master, slave = pty.openpty()
    command = ["setsid", "--ctty", *WATCH, "--", sys.executable, "-c", LISTENER, *arguments]
    watch = subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, cwd=folder)
    os.close(slave)
    log = folder / "log"

    def heard(*names):
        jobs.eventually(lambda: log.exists() and log.read_text().split() == ["listening", *names])

    with open(master, "wb", buffering=0) as terminal:
        try:
            heard()
            yield watch, terminal, heard
        finally:
            watch.terminate()
            assert watch.wait(60) == 42


def test_signals_pass_through_but_for_the_snapshot_signal(tmp_path):
    with listening(tmp_path) as (watch, _, heard):
        watch.send_signal(signal.SIGINT)
        heard("SIGINT")
        watch.send_signal(signal.SIGUSR1)
        watch.send_signal(signal.SIGUSR2)
        heard("SIGINT", "SIGUSR2")
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_a_signal_to_the_whole_process_group_arrives_once(tmp_path):
    with listening(tmp_path) as (watch, _, heard):
        watch.send_signal(signal.SIGSTOP)  # As below.
        jobs.eventually(lambda: jobs.state(watch.pid) == "T")
        os.killpg(watch.pid, signal.SIGHUP)
        heard("SIGHUP")
        watch.send_signal(signal.SIGCONT)
        watch.send_signal(signal.SIGUSR2)
        heard("SIGHUP", "SIGUSR2")


@pytest.mark.parametrize("arguments", [(), ("in a process group of its own",)])
def test_a_terminals_signals_arrive_once(tmp_path, arguments):
    with listening(tmp_path, *arguments) as (watch, terminal, heard):
        # Two signals at once would merge, so the watchdog's copy is held back until the first has been taken.
        if not arguments:
            watch.send_signal(signal.SIGSTOP)
            jobs.eventually(lambda: jobs.state(watch.pid) == "T")
        terminal.write(b"\x03")
        heard("SIGINT")
        watch.send_signal(signal.SIGCONT)
        watch.send_signal(signal.SIGUSR2)
        heard("SIGINT", "SIGUSR2")
        terminal.close()
        heard("SIGINT", "SIGUSR2", "SIGHUP")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "give the launcher's command"),
        (["--", "/absent"], 1, "cannot run /absent"),
        (["--timeout=soon", "true"], 2, "not a number of seconds"),
        (["--signal=KILL", "true"], 2, "can be caught"),
        (["--fanout=0", "true"], 2, "not a number of connections"),
        (["--output=/absent/x.json", "true"], 1, "writable folder"),
    ],
)
def test_bad_input(arguments, status, message):
    result = jobs.run(*WATCH, *arguments)
    assert result.returncode == status and message in result.stderr and "Traceback" not in result.stderr


def test_a_deadlock_is_reported_and_ended_and_its_neighbour_is_spared(output, tmp_path):
    cores = tmp_path / "cores"
    with jobs.scripted(OPENMPI, 2, "* ready; * compute") as neighbour:
        with watched(output, OPENMPI, scripted(OPENMPI, CYCLE), "--cores", cores) as job:
            ended_with(job, 3)
        assert neighbour.launcher.poll() is None and all(map(jobs.state, neighbour.pids.values()))
    assert "Deadlock: ranks 0-1" in job.output
    check_cycle(json.loads(output.read_text()), job)
    assert "MPI_Recv" in output.with_suffix(".html").read_text()
    assert sorted(path.name for path in cores.iterdir()) == ["core.0", "core.1"]
    assert {path.stat().st_mode & 0o777 for path in (output, output.with_suffix(".html"), *cores.iterdir())} == {0o600}
    from_cores = json.loads(jobs.run(*MPIQUEUES, "show", "--json", cores).stdout)
    assert [process["call"]["function"] for process in from_cores["processes"]] == ["MPI_Recv"] * 2


@pytest.mark.parametrize("mpi", [UCX, MPICH], ids=str)
def test_track_proves_a_deadlock_on_any_mpi(output, mpi):
    with watched(output, mpi, scripted(mpi, CYCLE), "--track") as job:
        ended_with(job, 3)
    check_cycle(json.loads(output.read_text()), job)


@pytest.mark.parametrize(
    ("mpi", "options"), [(OPENMPI, ()), (MPICH, ("--track",)), (MPICH, ()), (UCX, ())], ids=lambda x: str(x) or None
)
def test_a_slow_but_healthy_job_is_never_ended(output, tmp_path, mpi, options):
    """Rank 1 is in the same call at every look, and only counters can tell that it is a new one."""
    done = tmp_path / "done"
    command = [*mpi.launcher(2), jobs.build(mpi, "watch_busy.c"), str(done), "20000"]
    with watched(output, mpi, command, "--stall-timeout=1.5", *options) as job:
        outlast(job)
        done.touch()
        ended_with(job, 0)


def test_a_deadlocked_job_is_ended_only_after_its_other_ranks_have_written_their_results(output, tmp_path):
    command = [*OPENMPI.launcher(3), jobs.build(OPENMPI, "watch_work.c"), str(tmp_path / "done")]
    with watched(output, OPENMPI, command, size=3) as job:
        jobs.eventually(lambda: "saved" in job.output or job.launcher.poll() is not None)
        assert "the job is deadlocked, but rank 2 may still be at work" in job.output
        outlast(job, 3)
        (tmp_path / "done").touch()
        ended_with(job, 3)
    assert "results written" in job.output


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_ranks_that_handle_the_snapshot_signal_get_it_once(output, tmp_path, mpi):
    with watched(output, mpi, [*mpi.launcher(2), jobs.build(mpi, "watch_work.c"), str(tmp_path / "done")]) as job:
        job.launcher.send_signal(signal.SIGUSR1)
        jobs.eventually(lambda: "saved" in job.output and job.output.count("checkpoint\n") >= 2)
        (tmp_path / "done").touch()
        ended_with(job, 0)
    assert job.output.count("checkpoint\n") == 2


def test_the_time_for_which_all_was_suspended_is_no_stall(output, tmp_path):
    program, waiting = jobs.script_command(OPENMPI, "1 ready; 1 recv 0 0 10 4")
    command = [*OPENMPI.launcher(1), program, str(tmp_path / "gate"), ":", "-n", "1", program, waiting]
    with testbed.fifo(tmp_path / "gate") as tell:
        tell("0 ready")
        with watched(output, OPENMPI, command, "--stall-timeout=6") as job:
            jobs.eventually(lambda: "the job goes on" in job.output)
            everyone = [job.launcher.pid, *job.pids.values()]
            for pid in everyone:
                os.kill(pid, signal.SIGSTOP)
            time.sleep(6)
            for pid in everyone[::-1]:
                os.kill(pid, signal.SIGCONT)
            outlast(job, 1)
            tell("0 send 0 1 10 4; 0 finalize; 0 exit")
            ended_with(job, 0)


def test_a_job_that_only_computes_is_never_ended(output):
    with watched(output, OPENMPI, scripted(OPENMPI, "* ready; * compute"), "--stall-timeout=1") as job:
        outlast(job)
        assert "no rank has been seen" not in job.output


def test_a_stall_is_reported_once_and_the_job_goes_on(output, tmp_path):
    program, waiting = jobs.script_command(OPENMPI, "1 ready; 1 recv 0 0 10 4")
    command = [*OPENMPI.launcher(1), program, str(tmp_path / "gate"), ":", "-n", "1", program, waiting]
    with testbed.fifo(tmp_path / "gate") as tell:
        tell("0 ready")
        with watched(output, OPENMPI, command) as job:
            jobs.eventually(lambda: "the job goes on" in job.output and output.exists())
            outlast(job, 3)
            assert json.loads(output.read_text())["diagnosis"]["verdict"] == "waiting"
            assert job.output.count("the job goes on") == 1
            tell("0 send 0 1 10 4; 0 finalize; 0 exit")
            ended_with(job, 0)


@pytest.mark.parametrize(
    ("mpi", "script"),
    [
        pytest.param(OPENMPI, "* ready; 0 compute; 1 recv 0 0 1 4", id="straggler"),
        pytest.param(OPENMPI, "0 irecv 0 1 1 4; 1 irecv 0 0 1 4; * ready; * test_loop 0", id="MPI_Test"),
        pytest.param(MPICH, "* ready; * iprobe_loop 0 -1 1", id="MPI_Iprobe"),
    ],
)
def test_a_stall_is_ended_on_request(output, mpi, script):
    with watched(output, mpi, scripted(mpi, script), "--stall-timeout=1", *["--track"] * (mpi == MPICH)) as job:
        ended_with(job, 5)
    assert json.loads(output.read_text())["diagnosis"]["verdict"] != "deadlock"


@pytest.mark.parametrize("closing", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams_change_nothing(output, tmp_path, closing):
    without = ["sh", "-c", f'exec "$@" {closing}', "sh", *WATCH, "--timeout=1", "--output", output, "--"]
    assert jobs.run(*without, "true").returncode == 0
    log = tmp_path / "log"
    logged = ["sh", "-c", f'exec "$@" < /dev/null > {log} 2>&1', "sh", *scripted(OPENMPI, CYCLE)]
    assert jobs.run(*without, *logged, env=OPENMPI.env, **jobs.OWN_SHARE).returncode == 3
    report = json.loads(output.read_text())
    check_cycle(report)
    assert not any(jobs.state(process["pid"]) for process in report["processes"])


def test_a_signal_takes_a_snapshot(output):
    with watched(output, OPENMPI, scripted(OPENMPI, CYCLE), "--timeout=3600", "--signal=usr2") as job:
        job.settle().launcher.send_signal(signal.SIGUSR2)
        jobs.eventually(lambda: "saved" in job.output)
        check_cycle(json.loads(output.read_text()), job)
        assert job.launcher.poll() is None and all(map(jobs.state, job.pids.values()))


def test_ranks_that_cannot_be_found_are_not_passed_over_in_silence(output):
    with watched(output, OPENMPI, [*OPENMPI.launcher(1), "env", "-i", "sleep", "600"], size=0) as job:
        jobs.eventually(lambda: "a deadlock may go unnoticed" in job.output)
        assert job.launcher.poll() is None


def test_a_program_with_no_launcher(output):
    with watched(output, OPENMPI, jobs.script_command(OPENMPI, "0 ready; 0 recv 0 0 1 4"), size=1) as job:
        ended_with(job, 3)
    assert json.loads(output.read_text())["diagnosis"]["stuck"] == [0]


def test_a_script_that_runs_jobs_in_turn(output, tmp_path):
    healthy, hanging = (shlex.join(scripted(OPENMPI, script)) for script in ("* barrier 0", CYCLE))
    with watched(output, OPENMPI, ["sh", "-c", f"{healthy} && {hanging}; touch {tmp_path}/after"]) as job:
        ended_with(job, 3)
    check_cycle(json.loads(output.read_text()), job)
    assert not (tmp_path / "after").exists()


def test_a_script_that_runs_jobs_at_once_is_left_alone(output, tmp_path):
    hanging, computing = (shlex.join(scripted(OPENMPI, s)) for s in (CYCLE, "* ready; * compute"))
    # Two mpiruns that start together race to make one session folder, so the second waits for a word.
    script = f"{computing} & a=$!; read go < {tmp_path}/gate; {hanging} & b=$!; trap 'kill $a $b; wait' TERM; wait"
    with testbed.fifo(tmp_path / "gate") as tell, watched(output, OPENMPI, ["sh", "-c", script]) as job:
        tell("go")
        jobs.eventually(lambda: job.output.count("ready") == 4 and "several MPI jobs at once" in job.output)
        assert job.launcher.poll() is None and not output.exists()


@pytest.mark.parametrize("mpi", [OPENMPI, MPICH], ids=str)
def test_dumps_need_no_ptrace(tmp_path, mpi):
    folder = tmp_path / "dumps"

    def dump_and_show():
        before = len(list(folder.glob("*.mqdump")))
        testbed.send(job.pids.values(), signal.SIGUSR2)
        jobs.eventually(lambda: len(list(folder.glob("*.mqdump"))) >= before + 2)
        return jobs.run(*MPIQUEUES, "show", "--json", folder)

    with jobs.running(mpi, 2, [*MPIQUEUES, "track", "--dump", str(folder), *jobs.script_command(mpi, CYCLE)]) as job:
        job.settle()
        once = json.loads(dump_and_show().stdout)
        assert once["diagnosis"]["verdict"] != "deadlock" and "signal all ranks again" in once["problems"][0]
        assert "these dumps are from 20" in once["processes"][0]["notes"][-1]
        job.settle()
        result = dump_and_show()
    assert result.returncode == 3, result.stdout + result.stderr
    report = json.loads(result.stdout)
    check_cycle(report, job)
    assert {p["call"]["line"] for p in report["processes"]} == {jobs.line_of("script.c", "MPI_Recv(RECEIVE")}


def example_env(**variables):
    return {**OPENMPI.env, "PATH": testbed.path_with_mpiqueues(), **variables}


def test_the_ctest_example(tmp_path):
    env = example_env()
    mpicc, mpirun = (shutil.which(OPENMPI.tool(name)) for name in ("mpicc", "mpirun"))
    tools = (f"-DMPI_C_COMPILER={mpicc}", f"-DMPIEXEC_EXECUTABLE={mpirun}")
    source = jobs.ROOT / "examples" / "ctest"
    jobs.run("cmake", "-S", source, "-B", tmp_path, "-DDEADLOCK_SECONDS=1", *tools, env=env, check=True)
    jobs.run("cmake", "--build", tmp_path, env=env, check=True)
    result = jobs.run("ctest", "--output-on-failure", env=env, cwd=tmp_path, **jobs.OWN_SHARE)
    assert "different_tags (Failed)" in result.stdout and "same_tags (Failed)" not in result.stdout, result.stdout
    assert "Deadlock" in result.stdout
    findings = json.loads((tmp_path / "different_tags.json").read_text())["diagnosis"]["findings"]
    assert findings[0]["kind"] == "tag-mismatch"


def test_the_mpi4py_example(tmp_path):
    mpi = jobs.Mpi("openmpi")  # The one that Debian's mpi4py is built for.
    env = example_env(DEADLOCK_SECONDS="1", MPIEXEC=mpi.tool("mpirun"), PYTHON="/usr/bin/python3")
    script = jobs.ROOT / "examples" / "mpi4py_tests" / "run.sh"
    assert jobs.run(script, "test_exchange.Passing", env=env, cwd=tmp_path, **jobs.OWN_SHARE).returncode == 0
    result = jobs.run(script, env=env, cwd=tmp_path, **jobs.OWN_SHARE)
    assert result.returncode == 3, result.stderr
    report = json.loads(Path(tmp_path, "hang.json").read_text())
    assert report["diagnosis"]["stuck"] == [0, 1]
    assert report["processes"][0]["call"]["function"] == "MPI_Barrier"
