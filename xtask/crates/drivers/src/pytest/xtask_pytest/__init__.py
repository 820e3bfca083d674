"""The pytest plugins through which xtask lists a suite and runs its tests. Start at `main`."""
