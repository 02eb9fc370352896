# shellcheck shell=bash
# A clean Debian 12 root, for the scripts that must not lean on what this machine has. They run as root.
# shellcheck source=scripts/common.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/common.sh"

((EUID == 0)) || fail "run this as root"

roots=${QUANTD_ROOTS:-/var/cache/quantd-roots}
debian_root=$roots/debian12
certificates=/etc/host-certificates.crt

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

# copy_debian_root ROOT: all that the copy gets from this machine is its way to the package sources and the hub.
copy_debian_root() {
    local root=$1 file
    cp -a "$debian_root" "$root"
    for file in /etc/resolv.conf /etc/hosts; do
        cp --dereference --remove-destination "$file" "$root$file"
    done
    install -m 644 "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$root$certificates"
    for file in /etc/pip.conf ~/.pip/pip.conf ~/.config/pip/pip.conf; do
        if [[ -f $file ]]; then
            install -m 644 "$file" "$root/etc/pip.conf"
        fi
    done
    apt-config dump Acquire::http::Proxy Acquire::https::Proxy >"$root/etc/apt/apt.conf.d/90host-proxy"
}

# Those that name this machine's files are left out.
network_variables() {
    env | grep -iE '^(PIP_\w+|HF_HUB_\w+|HF_ENDPOINT|(https?|no)_proxy)=' | grep -v '^\w*=/' || true
    printf "%s=$certificates\n" PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_FILE
}

# inside ROOT USER COMMAND: the mounts and processes have namespaces of their own, and so end with the command.
inside() {
    local root=$1 user=$2 command=$3 variables
    mapfile -t variables < <(network_variables)
    # shellcheck disable=SC2016 # The inner shell expands these.
    unshare --mount --pid --fork --kill-child bash -ec '
        mount --bind "$1" "$1"
        mount -t proc proc "$1/proc"
        mount --rbind /dev "$1/dev"
        mount --rbind /sys "$1/sys"
        chroot "$@"' bash "$root" \
        env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin "${variables[@]}" runuser -u "$user" -- bash -ec "$command"
}

# add_newcomer ROOT [PACKAGE...]: the user "newcomer", who has sudo and those packages, and no lists of packages yet.
add_newcomer() {
    inside "$1" root "
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends sudo ${*:2} >/dev/null
        rm -rf /var/lib/apt/lists/*
        useradd --create-home newcomer
        echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/newcomer"
}
