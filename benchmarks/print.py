"""`mpiqueues print` on 64 ranks, and what the branch and its values add to `show`."""

from __future__ import annotations

import json

from measure import MPIQUEUES, jobs, seconds, verdict

RANKS = 64


def main() -> None:
    with jobs.running(jobs.OPENMPI, RANKS, [jobs.build(jobs.OPENMPI, "differ.cc")]) as job:
        pid = job.settle().launcher.pid
        printing, show = (
            [MPIQUEUES, "print", "cells", pid, "--json"],
            [MPIQUEUES, "show", pid, "--interval=0", "--json"],
        )
        assert [group["value"] for group in json.loads(jobs.run(*printing).stdout)["groups"]] == ["64", "0"]
        assert json.loads(jobs.run(*show).stdout)["diagnosis"]["branch"]["values"]
        printed = seconds(lambda: jobs.run(*printing))
        whole, bare = seconds(lambda: jobs.run(*show)), seconds(lambda: jobs.run(*show, "--no-values"))
    verdict(f"print on {RANKS} ranks", f"{printed:.2f} s, {printed / bare:.2f} of a show", "2 s", printed < 2)
    verdict("values add to show", f"{whole - bare:.2f} s, {whole / bare - 1:.0%}", "1 s", whole - bare < 1)


if __name__ == "__main__":
    main()
