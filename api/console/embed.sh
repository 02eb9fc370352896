#!/bin/sh
# Usage: embed.sh FILE...
# Prints C source that defines qd_console_files, with the name and the bytes of each FILE.
set -eu

echo '#include "api/resources/console.h"'
echo 'const qd_console_file qd_console_files[] = {'
for file; do
    numbers=$(od -A n -v -t u1 "$file")
    echo "{\"${file##*/}\", (const unsigned char[]){"
    echo "$numbers" | sed 's/[0-9][0-9]*/&,/g'
    echo "}, $(wc -c <"$file")},"
done
echo '{0}};'
