# Copy this to .github/workflows/attnfuzz.yml. It expects attnfuzz as a submodule in
# third_party/attnfuzz, a kernel in mine.c, and its known findings, if none then empty, in known.txt.
# For a CUDA kernel, name a runner with a GPU, and build with nvcc.
name: attnfuzz

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read
  checks: write

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    env:
      KERNEL: ./mine.so
      SECONDS_TO_FUZZ: 300
    steps:
      - uses: actions/checkout@v4
        with:
          submodules: true

      - name: Build attnfuzz
        run: |
          third_party/attnfuzz/dev build
          echo "$PWD/third_party/attnfuzz/build" >> "$GITHUB_PATH"

      - name: Build the kernel
        run: |
          cc -O2 -shared -fPIC -I third_party/attnfuzz/include mine.c -o mine.so -lm

      # A cache cannot be changed, so each job saves a new one, and the latest is restored.
      # To start again with no corpus and a new baseline, change the v1.
      - name: Restore the corpus and the baseline
        uses: actions/cache/restore@v4
        id: cache
        with:
          path: kept
          key: attnfuzz-v1-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: attnfuzz-v1-

      - name: Replay the corpus
        id: replay
        run: |
          if [ -d kept/corpus ]; then
            attnfuzz check -k "$KERNEL" kept/corpus --known known.txt --shrink -o runs/replay
          fi

      - name: Fuzz
        if: ${{ !cancelled() && steps.replay.outcome != 'skipped' }}
        run: |
          attnfuzz fuzz -k "$KERNEL" --time "$SECONDS_TO_FUZZ" --jobs "$(nproc)" \
            --corpus kept/corpus --known known.txt --min-judged 100 -o runs/fuzz

      # A shared runner's times mean little, so only the errors are compared.
      - name: Compare with the baseline
        if: ${{ !cancelled() && steps.replay.outcome != 'skipped' }}
        run: |
          [ -d kept/baseline ] || exit 0
          attnfuzz check -k "$KERNEL" --cases-from kept/baseline --known known.txt -o runs/now ||
            [ $? = 1 ]
          attnfuzz compare kept/baseline runs/now --only precision > compared.txt || status=$?
          sed 's/^/    /' compared.txt | tee -a "$GITHUB_STEP_SUMMARY"
          exit "${status:-0}"

      - name: Summarise
        if: ${{ !cancelled() && steps.replay.outcome != 'skipped' }}
        run: |
          attnfuzz merge runs/* -o result || [ $? = 1 ]
          attnfuzz report result --format md >> "$GITHUB_STEP_SUMMARY"

      # A pull request from a fork may not write a check, and gets annotations.
      - name: Publish JUnit
        if: ${{ !cancelled() }}
        uses: mikepenz/action-junit-report@v5
        with:
          report_paths: result/junit.xml
          annotate_only: ${{ github.event.pull_request.head.repo.fork == true }}

      - name: Keep the report and the findings
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: attnfuzz
          path: result

      # The baseline stays as it was first made, so that a slow drift adds up until it shows.
      - name: Tidy the corpus, and make a baseline
        if: ${{ github.event_name == 'push' }}
        run: |
          attnfuzz fuzz -k "$KERNEL" --corpus kept/corpus --minimise --known known.txt -o tidied
          [ -d kept/baseline ] ||
            attnfuzz fuzz -k "$KERNEL" --runs 500 --seed 1 --known known.txt -o kept/baseline

      - name: Save them
        if: ${{ github.event_name == 'push' }}
        uses: actions/cache/save@v4
        with:
          path: kept
          key: ${{ steps.cache.outputs.cache-primary-key }}
