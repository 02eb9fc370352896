# shellcheck shell=bash
# What the scripts share. Progress goes to standard error, so that standard output holds only results.

repo=$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")

step() {
    printf '\n== %s (at %d s)\n' "$*" "$SECONDS" >&2
}

fail() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# python_env NAME [FOLDER]: sets $python to an interpreter that has exactly the packages of requirements/NAME.txt.
# The environment is made from the system's Python, and made again whenever the pins change.
python_env() {
    local pins=$repo/requirements/$1.txt folder=${2:-$repo/.venv/$1}
    python=$folder/bin/python
    if [[ -x $python ]] && cmp -s "$pins" "$folder/pins.txt"; then
        return
    fi
    "$repo/scripts/install-packages" python
    echo "Installing requirements/$1.txt in $folder" >&2
    /usr/bin/python3 -m venv --clear "$folder"
    "$python" -m pip install --quiet --disable-pip-version-check --no-deps --requirement "$pins" >&2
    cp "$pins" "$folder/pins.txt"
}

# configure FOLDER OPTION...: sets up a build folder of the repository, or changes the options of the one there.
configure() {
    local folder=$repo/$1 log
    shift
    if [[ -f $folder/build.ninja ]]; then
        set -- configure "$@" "$folder" # Meson 1.0's `setup --reconfigure` drops changes to compiler options.
    else
        set -- setup "$@" "$folder" "$repo"
    fi
    log=$(meson "$@" 2>&1) || fail "meson failed:"$'\n'"$log"
}

# build FOLDER OPTION...
build() {
    configure "$@"
    ninja -C "$repo/$1" >&2
}

# Builds build/quantd alone, which needs no test libraries. A build folder that is already there keeps its options.
build_quantd() {
    [[ -f $repo/build/build.ninja ]] || configure build -Dtests=false
    ninja -C "$repo/build" quantd >&2
}

# build_release OPTION...: what is installed, packaged and put in the image. They share one folder, and differ only in
# options that cost no second compile.
build_release() {
    build build-release -Dtests=false -Ddebug=false -Dstrip=true -Dlibdir=lib "$@"
}

# run_pytest BUILD ARGUMENT...: the Python tests on that build, a file at a time on each core.
run_pytest() {
    QUANTD=$repo/$1/quantd "$python" -m pytest --quiet --numprocesses auto --maxprocesses 8 --dist loadfile "${@:2}"
}
