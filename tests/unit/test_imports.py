"""`show` on one node waits for every module that it imports."""

import subprocess
import sys

UNUSED = (
    "mpiqueues.collect.cluster.links",
    "mpiqueues.collect.cluster.reach",
    "mpiqueues.collect.profile",
    "mpiqueues.collect.saved",
    "mpiqueues.collect.sentry",
    "mpiqueues.collect.through_gdb",
    "mpiqueues.explain.check",
    "mpiqueues.explain.profile",
    "logging",
    "statistics",
)


def test_show_imports_nothing_of_other_commands_nodes_or_files():
    code = "import sys, mpiqueues.cli.show, mpiqueues.collect.live; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "mpiqueues.collect.server" in loaded
    assert [name for name in UNUSED if name in loaded] == []
