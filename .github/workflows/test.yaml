name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The build and the lab's images need more than a runner has free.
      - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: sudo .ci/run
      - if: failure()
        run: sudo chown -R "$USER" target
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: lab-logs
          path: target/lab-logs
          if-no-files-found: ignore

  image:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: docker build --tag holdfast .
      # The image has no C library, so these start only if they are static.
      - run: docker run --rm holdfast --version
      - run: docker run --rm --entrypoint /holdfast-agent holdfast --version
