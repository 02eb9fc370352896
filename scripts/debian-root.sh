# shellcheck shell=bash
# A clean Debian 12 root, for the scripts that must not lean on what this machine has. They run as root.
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/common.sh"

((EUID == 0)) || fail "run this as root"

roots=${QUANTD_ROOTS:-/var/cache/quantd-roots}
debian_root=$roots/debian12

# Makes $debian_root on first use. Copy it; never change it. DEBIAN_MIRROR overrides debootstrap's own choice.
make_debian_root() {
    "$repo/scripts/install-packages" root
    [[ -d $debian_root ]] && return
    step "Making a clean Debian 12 root in $debian_root"
    local unfinished
    mkdir -p "$roots"
    unfinished=$(mktemp -d "$roots/unfinished.XXXXXX")
    chmod 755 "$unfinished"
    # In a mount namespace of its own, nothing that debootstrap mounts can outlive it.
    unshare --mount debootstrap --variant=minbase bookworm "$unfinished" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"} >/dev/null ||
        fail "debootstrap failed; its log is in $unfinished/debootstrap"
    rm -rf "$unfinished"/var/cache/apt/archives/*.deb "$unfinished"/var/lib/apt/lists/*
    mv -T "$unfinished" "$debian_root"
}

# Sets $scratch to a new folder beside the root. remove_scratch removes it.
make_scratch() {
    scratch=$(mktemp -d "$roots/scratch.XXXXXX")
}

remove_scratch() {
    rm -rf --one-file-system "$scratch"
}
