name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # some tests run the earlier releases
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        shell: bash
        run: |
          projects=(-e ".[dev]")
          for folder in adapters/* examples/mveb-adapter-*; do
            [ "$folder" = adapters/mteb ] || projects+=(-e "$folder")
          done
          python -m pip install "${projects[@]}"
      - name: Test
        shell: bash
        # Without CI, the tests that need data which may not be redistributed are skipped.
        run: >-
          env -u CI OMP_NUM_THREADS=1 python -m pytest --numprocesses auto --dist loadfile
          -m "not slow and not oracle and not exhaustive"
