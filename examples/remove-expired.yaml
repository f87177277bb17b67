# Removes, every hour, the clusters on AWS whose `ttl` has passed.
name: Remove expired clusters
on:
  schedule:
    - cron: "17 * * * *"
permissions:
  id-token: write
jobs:
  down:
    runs-on: ubuntu-latest
    steps:
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.SCALEOUT_ROLE }}
          aws-region: us-west-2
      - env:
          REPOSITORY: ${{ vars.SCALEOUT_REPOSITORY }}
        run: cargo install --locked --git "$REPOSITORY"
      - run: scaleout down --expired --provider aws --zone us-west-2a --yes
