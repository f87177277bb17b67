# Posts the plan of a changed profile on its pull request. Needs no cloud credentials.
# Copy it to .github/workflows/, and set the repository variable SCALEOUT_REPOSITORY to scaleout's git URL.
name: Plan
on:
  pull_request:
    paths: ["clusters/**"]
permissions:
  contents: read
  pull-requests: write
env:
  PROFILE: clusters/perf.yaml
jobs:
  plan:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          path: base
      - name: Install scaleout
        env:
          REPOSITORY: ${{ vars.SCALEOUT_REPOSITORY }}
        run: cargo install --locked --git "$REPOSITORY"
      - name: Plan against the base branch
        run: |
          against=()
          if [[ -f base/$PROFILE ]]; then against=(--against "base/$PROFILE"); fi
          scaleout plan --offline -f "$PROFILE" "${against[@]}" -o markdown >plan.md
          cat plan.md >>"$GITHUB_STEP_SUMMARY"
      - name: Post it
        # A fork's token cannot comment; its plan stays in the job summary.
        if: github.event.pull_request.head.repo.full_name == github.repository
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file plan.md --edit-last --create-if-none
