# Measures pull requests, including those from forks. github-forks-post.yml posts the result.
# A fork can run any code here, so each job needs a new runner that holds no secrets.
name: benchmarks
on: pull_request
permissions: {contents: read}
jobs:
  measure:
    runs-on: {group: disposable-gpus}
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/warpwatch@COMMIT
        id: warpwatch
        with:
          benchmarks: benchmarks/
          post: false
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: warpwatch
          path: ${{ steps.warpwatch.outputs.report }}
