# Copy to .github/workflows/benchmarks.yml. Pushes to main make the baseline; pull requests are
# judged against it. The runner needs a GPU, warpwatch, jq and gh. Its state folder keeps the
# history between jobs; with several runners, set WARPWATCH_DB to one PostgreSQL.
#
# For a server, use any runner, set WARPWATCH_URL and WARPWATCH_TOKEN from secrets, and write
# `submit --wait` for `run`.
name: benchmarks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  track:
    if: github.event_name == 'push'
    runs-on: [self-hosted, gpu]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # History is in commit order.
          persist-credentials: false
      - name: Measure
        run: warpwatch run benchmarks/ --branch main

  gate:
    # Benchmarks are code, and would run on your machine: never a fork's.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, gpu]
    permissions:
      contents: read
      pull-requests: write
    concurrency:
      group: benchmarks-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Measure
        id: measure
        env:
          # Through a variable, a branch's name cannot be read as shell code. With the prefix, it
          # cannot be taken for the tracked one.
          BRANCH: pr/${{ github.head_ref }}
        run: |
          # The gate gives the verdict. This step fails only if no job was stored.
          warpwatch run benchmarks/ --branch "$BRANCH" --json > job.json || true
          job=$(jq --exit-status .job.id job.json)
          echo "job=$job" >> "$GITHUB_OUTPUT"
      - name: Write the reports
        env:
          JOB: ${{ steps.measure.outputs.job }}
        run: |
          warpwatch compare "$JOB" --format markdown > warpwatch.md || true
          warpwatch compare "$JOB" --format junit > warpwatch.xml || true
          cat warpwatch.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: warpwatch-junit
          path: warpwatch.xml
      - name: Comment
        continue-on-error: true # The verdict does not depend on it.
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file warpwatch.md
      - name: Gate
        env:
          JOB: ${{ steps.measure.outputs.job }}
        # To let "no verdict" through, end the command with: || [ $? -eq 3 ]
        run: warpwatch compare "$JOB"
