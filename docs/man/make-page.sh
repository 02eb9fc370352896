#!/bin/sh
# make-page.sh QUANTD TEMPLATE DOC_FOLDER: prints the man page. Its commands and options are those that QUANTD's own
# --help lists, so the two cannot differ.
set -eu

quantd=$(readlink -f "$1")
template=$2
doc_folder=$3
converter=$(dirname "$0")/help.awk
unset QUANTD_ISA # A wrong one is refused before any help is printed.

print_commands() {
    overview=$("$quantd" --help)
    for command in $(printf '%s\n' "$overview" | awk '/^  [a-z]/ { print $1 }'); do
        help=$("$quantd" "$command" --help)
        printf '%s\n' "$help" | awk -f "$converter"
    done
}

version=$("$quantd" --version)
sed -e "s|@VERSION@|$version|" -e '/^@COMMANDS@$/,$d' "$template"
print_commands
sed -e "s|@DOC_FOLDER@|$doc_folder|" -e '1,/^@COMMANDS@$/d' "$template"
