# warpwatch schedule apply examples/schedules.yaml
schedules:
  # What a new driver or torch does to the built-in suites.
  builtin:
    cron: "30 2 * * *"
    timezone: Europe/Berlin
    spec:
      project: stack
      benchmarks: [builtin:nightly]

  # Each weekday's code. Put in your repository, and unpause it.
  kernels:
    cron: "0 4 * * 1-5"
    timezone: America/Los_Angeles
    paused: true
    spec:
      project: kernels
      benchmarks: [benchmarks/]
      source: {git: "git@example.com:team/kernels.git", ref: main}
      devices: [H100]
