# Add this job to .gitlab-ci.yml. Its runner needs a GPU and warpwatch.
# Set the masked CI/CD variable GITLAB_TOKEN to a project access token with the scope `api` and the
# role Developer. See docs/guides/gate-a-pull-request.md.
benchmarks:
  tags: [gpu]
  interruptible: true
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - warpwatch compare benchmarks/ --post gitlab
