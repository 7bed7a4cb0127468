"""Saved JSON that is gzipped, endless or too large."""

import gzip
import resource

import pytest

from mpiqueues import codec
from mpiqueues.base import files
from mpiqueues.errors import BadFile

import jobs

SAVED = jobs.ROOT / "tests" / "recordings" / "wrong-tag.json"


def test_gzipped_json_is_read_and_a_cut_one_is_named(tmp_path):
    path = tmp_path / "job.json.gz"
    path.write_bytes(gzip.compress(SAVED.read_bytes()))
    assert codec.load(str(path)) == codec.load(str(SAVED))
    assert jobs.run(*jobs.MPIQUEUES, "show", path).stdout.startswith("Deadlock: ranks 0-1")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(BadFile, match="gzipped, and damaged or cut short"):
        codec.load(str(path))


def test_the_output_of_top_is_named_as_such():
    with pytest.raises(BadFile, match="the output of `top`"):
        codec.loads('{"schema": 1, "seconds": 10.0, "culprits": [2], "ranks": []}', "top.json")


def test_the_limit_holds_for_what_is_inflated(tmp_path):
    path = tmp_path / "large.gz"
    path.write_bytes(gzip.compress(bytes(3 << 20)))
    with pytest.raises(BadFile, match="larger than the limit of 1 MB"):
        files.read(str(path), 1 << 20)


def test_an_endless_file_is_refused_at_its_start():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))

    result = jobs.run(*jobs.MPIQUEUES, "show", "/dev/zero", preexec_fn=limit_memory)
    assert result.returncode and "/dev/zero is not an mpiqueues snapshot" in result.stderr
