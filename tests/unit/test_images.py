"""A separate debug file is found wherever libdw's own search would find it."""

from pathlib import Path

import pytest

from mpiqueues.targets import images

import jobs


def compiled(path):
    path.parent.mkdir(exist_ok=True)
    source = path.with_suffix(".c")
    source.write_text(f"int {path.stem}(void) {{ return 0; }}\n")
    jobs.run("cc", "-g", "-shared", "-nostdlib", "-Wl,--build-id", "-o", path, source, check=True)
    return path


def load(path):
    return images.load(path, str(path), [str(path)])


@pytest.mark.parametrize("debug_file", ["library.debug", ".debug/library.debug"])
@pytest.mark.parametrize("name", ["real/library.so", "link.so"])
def test_a_debug_file_lies_beside_the_real_file(tmp_path, name, debug_file):
    library = compiled(tmp_path / "real" / "library.so")
    debug = library.parent / debug_file
    debug.parent.mkdir(exist_ok=True)
    jobs.run("objcopy", "--only-keep-debug", library, debug, check=True)
    jobs.run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", library, check=True)
    (tmp_path / "link.so").symlink_to(library)
    assert load(tmp_path / name).has_lines


def test_what_dwz_has_moved_out_is_found_in_its_folder(tmp_path):
    library, common = compiled(tmp_path / "library.so"), compiled(tmp_path / ".dwz" / "common.debug")
    build_id = jobs.run("readelf", "-n", common).stdout.partition("Build ID:")[2].split()[0]
    (tmp_path / "section").write_bytes(b"common.debug\0" + bytes.fromhex(build_id))
    jobs.run("objcopy", f"--add-section=.gnu_debugaltlink={tmp_path / 'section'}", library, check=True)
    assert load(library).has_lines
    assert str(common) in Path("/proc/self/maps").read_text()
