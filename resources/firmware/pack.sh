#!/usr/bin/env bash
# pack.sh IMAGE OUT WORD...: OUT is IMAGE with a command for the host, and with each file that a word names.
set -euo pipefail

image=$1 out=$2
shift 2
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

printf '%s\n' "$@" >"$folder/arguments"
files=()
for word; do
    if [ -f "$word" ]; then files+=("$word"); fi
done
tar -c -f "$folder/files.tar" --format=ustar -b 1 -P -h ${files[@]+"${files[@]}"} -C "$folder" arguments
arm-none-eabi-objcopy --update-section ".files=$folder/files.tar" "$image" "$out"
