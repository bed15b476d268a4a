# Copy to .github/workflows/. First protect the runner: see docs/guides/gate-a-pull-request.md.
name: benchmarks
on: pull_request
permissions: {contents: read, pull-requests: write, statuses: write}
jobs:
  gate:
    runs-on: {group: benchmarks, labels: [self-hosted, gpu]}
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/warpwatch@COMMIT # The repository that you get warpwatch from.
        with:
          benchmarks: benchmarks/
