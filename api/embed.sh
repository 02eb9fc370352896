#!/bin/sh
# Usage: embed.sh NAME FILE
# Prints C source that defines the array NAME, with the bytes of FILE, and its length NAME_bytes.
set -eu

numbers=$(od -A n -v -t u1 "$2")
echo '#include <stddef.h>'
echo "const unsigned char $1[] = {"
echo "$numbers" | sed 's/[0-9][0-9]*/&,/g'
echo '};'
echo "const size_t $1_bytes = sizeof $1;"
