# Copy this to .github/workflows/. docs/guides/ci.md explains the profile and the secrets that it needs.
name: ODS review

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: ods-review-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
      pull-requests: write
      security-events: write
    # Expressions go through variables, so that no branch name is ever shell code.
    env:
      BASE_BRANCH: ${{ github.base_ref }}
      PR_NUMBER: ${{ github.event.pull_request.number }}
      # A pull request from a fork or from Dependabot gets no secrets, and can't be commented on.
      TRUSTED: >-
        ${{ github.event.pull_request.head.repo.full_name == github.repository
        && github.actor != 'dependabot[bot]' }}
      DO_NOT_TRACK: "1"
    defaults:
      run:
        shell: bash
        # The folder of dbt_project.yml.
        working-directory: .
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false

      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"

      - name: Install
        # requirements.txt names dbt, your adapter and ods-engine[postgres].
        run: |
          pip install --requirement requirements.txt
          dbt deps

      - name: Review
        env:
          DBT_ENV_SECRET_PASSWORD: ${{ secrets.WAREHOUSE_PASSWORD }}
          # Production's store, for timings, clones and readers. The review works without one.
          STATE_DB: ${{ secrets.ODS_STATE_DB }}
        run: |
          options=(--target ci --base-ref "origin/$BASE_BRANCH")
          if [ "$TRUSTED" = true ]; then options+=(--build); fi
          if [ -n "$STATE_DB" ]; then options+=(--state-db "$STATE_DB"); fi
          ods ci "${options[@]}" \
            --markdown "$RUNNER_TEMP/ods.md" --sarif "$RUNNER_TEMP/ods.sarif"

      - name: Summarise
        id: report
        if: ${{ !cancelled() }}
        run: |
          if [ -f "$RUNNER_TEMP/ods.md" ]; then
            cat "$RUNNER_TEMP/ods.md" >> "$GITHUB_STEP_SUMMARY"
            echo "publish=$TRUSTED" >> "$GITHUB_OUTPUT"
          fi

      - name: Comment, or update the last comment
        if: ${{ !cancelled() && steps.report.outputs.publish == 'true' }}
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          issues="repos/$GITHUB_REPOSITORY/issues"
          ours='.[] | select(.user.type == "Bot" and (.body | startswith("<!-- ods-ci -->"))) | .id'
          id=$(gh api --paginate "$issues/$PR_NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$issues/comments/$id" --field "body=@$RUNNER_TEMP/ods.md"
          else
            gh api --silent "$issues/$PR_NUMBER/comments" --field "body=@$RUNNER_TEMP/ods.md"
          fi

      # Remove this step if the repository has no code scanning.
      - name: Annotate the files
        if: ${{ !cancelled() && steps.report.outputs.publish == 'true' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/ods.sarif
          category: ods
