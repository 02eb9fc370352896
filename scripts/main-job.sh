# shellcheck shell=bash
# Runs the quickstart's job against a quantd that is installed in some root, confined as a container or the systemd
# unit confines it.
# shellcheck source=scripts/debian-root.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/debian-root.sh"

data=/var/lib/quantd
service_env=()

# confined ROOT USER [VARIABLE=VALUE...] COMMAND...: the command is process 1, and of the root it can write only to $data.
confined() {
    # shellcheck disable=SC2016 # The inner shell expands these.
    unshare --mount --pid --fork --kill-child bash -ec '
        root=$1 data=$2 user=$3
        shift 3
        mount --bind "$root" "$root"
        mount --bind "$root$data" "$root$data"
        mount -t proc proc "$root/proc"
        mount --rbind /dev "$root/dev"
        mount -o remount,bind,ro "$root"
        exec chroot --userspec "$user" "$root" env -i PATH=/usr/local/bin:/usr/bin:/bin "$@"' bash "$1" "$data" "${@:2}"
}

# start_service ROOT USER COMMAND...: with the variables in $service_env. It sets $address, which is on loopback since
# the root shares this machine's network. The service gets SIGTERM once its input is closed, so it cannot outlive us.
start_service() {
    local greeting
    # shellcheck disable=SC2016 # The inner shell expands these.
    local until_input_ends='exec 3<&0; { read -r _ <&3; kill $$; } >/dev/null & exec "$@" 3<&-'
    mkdir -p "$1/etc/quantd"
    od -An -N32 -tx1 /dev/urandom | tr -d ' \n' | install -m 644 /dev/stdin "$1/etc/quantd/tokens"
    coproc service {
        confined "$1" "$2" "${service_env[@]}" QUANTD_LISTEN=127.0.0.1:0 QUANTD_TOKEN_FILE=/etc/quantd/tokens \
            sh -c "$until_input_ends" sh "${@:3}"
    }
    service_pid=$! service_input=${service[1]} token_file=$1/etc/quantd/tokens
    read -r greeting <&"${service[0]}" || fail "the service did not start"
    address=${greeting#listening on http://}
}

run_main_job() {
    python_env quickstart
    PYTHONPATH=$repo "$python" -m examples.quickstart --url "http://$address" --token-file "$token_file"
}

stop_service() {
    exec {service_input}>&-
    wait "$service_pid" || fail "the service did not stop cleanly on SIGTERM"
}
