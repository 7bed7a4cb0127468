# What tests/aarch64/run and tests/rdma/run share: Debian's kernel in QEMU, with a folder of this machine as its root.
# Source it from the top of the checkout, once `architecture` has Debian's name for the processor and `work` is a folder.

# With lists and a cache of its own, so that this machine's packages stay as they are.
guest_apt() {
    "$1" -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" -o APT::Sandbox::User="$(id -un)" \
        -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status" -o Dir::Cache="$work/cache" "${@:2}"
}

update_lists() {
    mkdir -p "$work"/{lists,cache/archives}/partial
    : > "$work/status"
    guest_apt apt-get -qq update
}

# unpack FOLDER PACKAGE...: those alone, without what they depend on.
unpack() {
    local package downloads
    downloads=$(mktemp -d "$work/downloads.XXXX")
    (cd "$downloads" && guest_apt apt-get -qq download "${@:2}")
    for package in "$downloads"/*.deb; do
        dpkg-deb -x "$package" "$1"
    done
    rm -r "$downloads"
}

# add_module FOLDER NAME: copy it there after those that it needs, numbered in that order. It may be built in.
add_module() {
    local file needed
    file=$(find "$work/debian" -name "${2//[-_]/[-_]}.ko")
    [ -n "$file" ] && ! compgen -G "$1/*-${file##*/}" > /dev/null || return 0
    for needed in $(tr '\0' '\n' < "$file" | sed -n 's/^depends=//p' | tr , ' '); do
        add_module "$1" "$needed"
    done
    cp "$file" "$1/$((100 + $(find "$1" -type f | wc -l)))-${file##*/}"
}

# make_debian_kernel KERNEL MODULE...
make_debian_kernel() {
    local module
    unpack "$work/debian" "$(guest_apt apt-cache depends "linux-image-$architecture" | awk '$1 == "Depends:" { print $2 }')"
    mkdir -p "$work/initial/modules/$1"
    for module in "${@:2}" 9pnet_virtio 9p tcp_diag; do
        add_module "$work/initial/modules/$1" "$module"
    done
    cp "$work"/debian/boot/vmlinuz-* "$work/kernel-$1"
    rm -r "$work/debian"
}

# A second run would change the files under the first.
lock_work() {
    mkdir -p "$work/initial/root" "$work/exchange"
    exec 9> "$work/lock"
    flock 9
}

# set_command SETUP COMMAND...: the machine is to source the file SETUP, and then run the command.
set_command() {
    /usr/bin/python3 -c 'import shlex, sys; print(". " + shlex.quote(sys.argv[1]), shlex.join(sys.argv[2:]), sep="\n")' \
        "$@" > "$work/exchange/command"
}

# boot KERNEL BUSYBOX CONSOLE DEVICE QEMU...: succeeds if the command does. QEMU's arguments must give the fsdev "root".
# In the machine, /tmp/exchange is $work/exchange.
boot() {
    cp "$2" tests/emulator/init "$work/initial"
    (cd "$work/initial" && find . | cpio --quiet -o -H newc) > "$work/initial.cpio"
    rm -f "$work/exchange/passed"
    timeout --foreground 7200 "${@:5}" -nic none -display none -monitor none -serial stdio -no-reboot \
        -kernel "$work/kernel-$1" -initrd "$work/initial.cpio" -append "console=$3 quiet noautogroup panic=-1 KERNEL=$1" \
        -fsdev "local,id=exchange,path=$work/exchange,security_model=none" \
        -device "$4,fsdev=root,mount_tag=root" -device "$4,fsdev=exchange,mount_tag=exchange" < /dev/null
    [ -e "$work/exchange/passed" ]
}
