# What examples/demo, tests/run, .ci/run and .ci/wheel share. Source it from the top of the checkout.

# Many container images set this. Each of the tests' thousands of commands would then compile the package anew.
unset PYTHONDONTWRITEBYTECODE

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Install those of the Debian or Ubuntu packages that are missing.
need_packages() {
    local package missing=()
    if ! command -v apt-get > /dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed. You need the like of: $*" >&2
        return
    fi
    for package in "$@"; do
        [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null)" = installed ] || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "Installing with apt-get: ${missing[*]}" >&2
    mkdir -p build
    if ! { as_root apt-get update && as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y \
        --no-install-recommends -o Dpkg::Options::=--force-unsafe-io "${missing[@]}"; } > build/apt.log 2>&1; then
        tail -n 5 build/apt.log >&2
        echo "That failed (see build/apt.log). Install those packages as root, and run this again." >&2
        exit 1
    fi
}

BASE_PACKAGES=(gdb gcc libc6-dev openmpi-bin libopenmpi-dev libdw-dev libcapstone-dev python3-dev python3-venv)

# Ubuntu's chromium is a snap, which cannot open the tests' pages. There Playwright brings its own.
has_chromium_package() {
    ! grep -qx 'ID=ubuntu' /etc/os-release
}

# Those that the tests need, and any that the arguments name.
need_test_packages() {
    ! has_chromium_package || set -- chromium "$@"
    need_packages "${BASE_PACKAGES[@]}" g++ gfortran git make cmake gdbserver mpich libmpich-dev python3-mpi4py \
        graphviz pocl-opencl-icd ocl-icd-opencl-dev "$@"
}

# Those of tests/cluster, which start servers of their own in private namespaces.
need_cluster_packages() {
    local service absent=()
    for service in ssh.service ssh.socket munge slurmd slurmctld; do
        systemctl cat "$service" > /dev/null 2>&1 || absent+=("$service")
    done
    need_packages iproute2 openssh-client openssh-server munge slurmctld slurmd slurm-client
    # What this has just installed must not be left listening on the machine itself.
    for service in "${absent[@]}"; do
        as_root systemctl disable --now "$service" > /dev/null 2>&1 || true
    done
}

# Build this checkout into .venv, with the extras that the argument names, as in "[test]".
need_venv() {
    export PATH=$PWD/.venv/bin:$PATH
    [ -z "${MPIQUEUES_BUILT:-}" ] || return 0 # By the script that called this one.
    echo "Building mpiqueues${1:-} into .venv" >&2
    [ -x .venv/bin/pip ] || python3 -m venv .venv
    .venv/bin/pip install --quiet --disable-pip-version-check --editable ".${1:-}"
    export MPIQUEUES_BUILT=1
}

# need_conda NAME PACKAGE...: an environment of conda-forge's packages in .envs/NAME.
need_conda() {
    mkdir -p build
    [ -d ".envs/$1" ] || micromamba create -y -p "$PWD/.envs/$1" -c conda-forge "${@:2}" > "build/$1.log" 2>&1 ||
        { tail "build/$1.log" >&2; echo "Could not install ${*:2} with micromamba." >&2; exit 1; }
}

# copy_sources FOLDER: what a wheel is built from, with nothing of an earlier build.
copy_sources() {
    mkdir -p "$1"
    cp -r setup.py pyproject.toml README.md LICENSE csrc mpiqueues "$1"
    find "$1" \( -name '*.so' -o -name mqs-worker \) -delete
}
