#!/usr/bin/env bash
# run_host.sh HOST FALLBACK: computes out.npy for the test case in this folder, on the target's plugin.
set -euo pipefail

inputs=(a.npy)
[ "$XTASK_PARAM_OP" = mean ] || inputs+=(b.npy)
exec "$1" "$XTASK_PARAM_OP" "${inputs[@]}" --plugin "$XTASK_PLUGIN" --fallback "$2" --out out.npy \
    --scale "$XTASK_PARAM_SCALE" --stride "$XTASK_PARAM_STRIDE" --pad "$XTASK_PARAM_PAD"
