#!/usr/bin/env bash
# Compiles graph.tosa in this folder with Vela, under the target's settings.
set -euo pipefail

read -ra extra_flags <<<"$XTASK_VAR_EXTRA_FLAGS"
exec vela graph.tosa --output-dir . --config Arm/vela.ini --accelerator-config "$XTASK_VAR_ACCELERATOR" \
    --system-config "$XTASK_VAR_SYSTEM_CONFIG" --memory-mode "$XTASK_VAR_MEMORY_MODE" --verbose-cycle-estimate "${extra_flags[@]}"
