# Copy to .github/workflows/, and keep either `test`, or `shard` with `report`.
# The repository needs the `cargo xtask` alias, and for `test` a [profile.ci] in xtask.toml.
name: Backends

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: cargo xtask ci --profile ci --junit junit.xml --html report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: |
            junit.xml
            report.html

  shard:
    runs-on: ubuntu-latest
    strategy:
      # The merged report needs every shard, also when one fails.
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - run: cargo xtask ci --shard ${{ matrix.shard }}/4 --run-dir results/${{ matrix.shard }}
      # An artifact refuses file names with characters such as `:`, so the folder travels as an archive.
      - run: tar -czf shard-${{ matrix.shard }}.tar.gz results
        if: ${{ !cancelled() }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard-${{ matrix.shard }}.tar.gz
          overwrite: true

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
      - run: for archive in shard-*.tar.gz; do tar -xzf "$archive"; done
      - run: cargo xtask report results/* --junit junit.xml --html report.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: merged-report
          path: |
            junit.xml
            report.html
