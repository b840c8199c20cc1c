name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    container:
      image: rust:1.95-bookworm
      options: --privileged # for network namespaces and TAP devices
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
