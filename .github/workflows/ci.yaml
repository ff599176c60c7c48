name: CI
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  check:
    name: make ${{ matrix.targets }}
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        targets: [lint test, slices, image-test e2e]
    steps:
      - uses: actions/checkout@v6
        with:
          # The upgrade test installs an earlier release from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Install promtool, which tests the alerts
        if: matrix.targets == 'lint test'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends prometheus
      - run: make ${{ matrix.targets }}
  newest-python:
    name: Install on the newest Python
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - run: pip install --constraint constraints.txt ".[sandbox]"
      - run: capacitybuffer plan -f tests/cases/gpu-through-dra.yaml
