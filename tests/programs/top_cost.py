"""top_cost.py PID: sample a process until its samplers say that they took time from other CPUs than its own."""

import sys
import time

from mpiqueues import _direct
from mpiqueues.base import procfs
from mpiqueues.targets.direct import DirectTarget
from mpiqueues.targets.target import Rank

pid = int(sys.argv[1])
profile = _direct.start_profile(DirectTarget(Rank(pid, procfs.stat(pid).started, 0, 1)).native, 100)
deadline = time.monotonic() + 30
while time.monotonic() < deadline:
    time.sleep(0.05)
    _, _, elsewhere, *_ = _direct.take_samples(profile)
    if elsewhere > 0:
        print("it takes time elsewhere")
        break
