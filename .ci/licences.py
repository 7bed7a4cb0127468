"""Add to an unpacked wheel the licence of each library that auditwheel has copied into it.

python licences.py CONDA_PREFIX UNPACKED_WHEEL
"""

import json
import re
import shutil
import sys
from pathlib import Path

INTRODUCTION = """\
The libraries in mpiqueues.libs are conda-forge's builds, with only their names and search paths changed.
Each is linked dynamically, and can be replaced. The licences are in the folders beside this file.
Each package below holds its recipe, with the address of its source, in info/recipe.

"""


def licences_of(package):
    return Path(package["link"]["source"]) / "info" / "licenses"


def owner_of(library, packages):
    stem = re.match(r"lib[a-z0-9]+", library.name)[0]
    for package in packages.values():
        if any(re.fullmatch(rf"lib/{stem}(-[\d.]+\.so|\.so\.[\d.]+)", path) for path in package["files"]):
            return package
    sys.exit(f"{library.name} comes from no conda package, so its licence is not known")


def main(prefix, wheel):
    records = (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json"))
    packages = {record["name"]: record for record in records}
    (metadata,) = wheel.glob("*.dist-info")
    folder, lines = metadata / "licenses" / "bundled", []
    for library in sorted(wheel.glob("mpiqueues.libs/*")):
        package = owner_of(library, packages)
        shutil.copytree(licences_of(package), folder / package["name"], dirs_exist_ok=True)
        lines.append(f"{library.name}: conda-forge's {package['fn']}, {package['license']}\n")
    # The LGPL is an addition to the GPL, whose text elfutils' package leaves out.
    shutil.copy(licences_of(packages["patchelf"]) / "COPYING", folder / "elfutils" / "COPYING-GPLV3")
    (folder / "README").write_text(INTRODUCTION + "".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
