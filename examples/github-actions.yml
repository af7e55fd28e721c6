# Gates pull requests on moecheck. Copy it to .github/workflows/ and set the kernel and its formats.
# The runner needs a GPU, moecheck, gh, and a Python with torch; the repository needs a known-failures.csv.
name: moecheck

on: pull_request

permissions:
  contents: read
  pull-requests: write

concurrency:
  group: moecheck-${{ github.ref }}
  cancel-in-progress: true

env:
  KERNEL: aiter-a8w4
  WEIGHTS: mxfp4
  ACTIVATIONS: fp8_static

jobs:
  gate:
    # Code from forks must not run on your own machines.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted, linux, x64]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          submodules: recursive
          persist-credentials: false
      - uses: actions/checkout@v4
        with:
          path: new
          submodules: recursive
          persist-credentials: false

      # Failures here (status 1) are what the pull request is compared with. They excuse only the same
      # failures, no worse; if the kernel crashes in every row both times, there is no verdict.
      - name: Judge the base
        run: |
          PYTHONPATH=base moecheck run --kernel "$KERNEL" --suite gate --weights "$WEIGHTS" --activations "$ACTIVATIONS" \
            --allow-unsupported --out "$RUNNER_TEMP/moecheck/base" || [ $? -eq 1 ]

      - name: Judge the pull request
        run: |
          PYTHONPATH=new moecheck run --kernel "$KERNEL" --suite gate --weights "$WEIGHTS" --activations "$ACTIVATIONS" \
            --allow-unsupported --out "$RUNNER_TEMP/moecheck/new" \
            --baseline "$RUNNER_TEMP/moecheck/base" --known-failures new/known-failures.csv

      - name: Post the summary
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          cat "$RUNNER_TEMP/moecheck/new/compare.md" >>"$GITHUB_STEP_SUMMARY"
          gh pr comment "$PULL_REQUEST" --body-file "$RUNNER_TEMP/moecheck/new/compare.md"
          moecheck report "$RUNNER_TEMP/moecheck" --out "$RUNNER_TEMP/moecheck/report"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: moecheck
          path: ${{ runner.temp }}/moecheck
