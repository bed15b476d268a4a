# Posts the report of github-forks-measure.yml. It runs only once it is on the default branch.
# Its token can write, so it must never check out or run the pull request's code.
name: post benchmarks
on:
  workflow_run: {workflows: [benchmarks], types: [completed]}
permissions: {actions: read, pull-requests: write, statuses: write}
jobs:
  post:
    if: github.event.workflow_run.conclusion != 'cancelled'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: warpwatch
          path: ${{ runner.temp }}/report # Not the workspace, where Python could import its files.
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
      - uses: OWNER/warpwatch@COMMIT
        with:
          report: ${{ runner.temp }}/report/report.json
