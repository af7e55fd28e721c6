# Gates pull requests on moecheck. Copy it to .buildkite/pipeline.yml and set the queue, the kernel and its formats.
# The agent needs a GPU, moecheck and a Python with torch; the repository needs a known-failures.csv.
# $$ is a $ that is left for the agent's shell.
env:
  KERNEL: aiter-a8w4
  WEIGHTS: mxfp4
  ACTIVATIONS: fp8_static

steps:
  - label: moecheck
    if: build.pull_request.id != null
    agents:
      queue: gpu
    timeout_in_minutes: 60
    artifact_paths: moecheck-runs/**/*
    command: |
      judge() {
        moecheck run --kernel "$$KERNEL" --suite gate --weights "$$WEIGHTS" --activations "$$ACTIVATIONS" \
          --allow-unsupported "$$@"
      }
      git fetch origin "$$BUILDKITE_PULL_REQUEST_BASE_BRANCH"
      git worktree add --force --detach moecheck-base "$$(git merge-base HEAD FETCH_HEAD)"
      trap 'git worktree remove --force moecheck-base' EXIT
      git -C moecheck-base submodule update --init --recursive

      # Failures here (status 1) are what the pull request is compared with. They excuse only the same
      # failures, no worse; if the kernel crashes in every row both times, there is no verdict.
      PYTHONPATH=moecheck-base judge --out moecheck-runs/base || [ $$? -eq 1 ]
      status=0 style=success
      PYTHONPATH=. judge --out moecheck-runs/new --baseline moecheck-runs/base --known-failures known-failures.csv ||
        status=$$? style=error
      buildkite-agent annotate --context moecheck --style "$$style" <moecheck-runs/new/compare.md
      moecheck report moecheck-runs --out moecheck-runs/report || true
      exit "$$status"
