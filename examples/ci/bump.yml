# Copy this file to .github/workflows/ and bump.py to .github/, and add the secret ANTHROPIC_API_KEY.
# Set the variable SUMMONR_SOURCE to the git URL of summonr, with a commit: https://HOST/PATH@COMMIT
name: Bump a dependency

on:
  workflow_dispatch:
    inputs:
      package:
        description: A package that requirements.txt pins
        required: true
      version:
        description: The version to move to
        required: true

permissions: {}

# Inputs reach the shell as variables, never as part of a script's text.
env:
  PACKAGE: ${{ inputs.package }}
  VERSION: ${{ inputs.version }}
  BRANCH: bump/${{ inputs.package }}-${{ inputs.version }}

jobs:
  # The job that runs the model's commands cannot write to the repository.
  bump:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        env:
          SOURCE: ${{ vars.SUMMONR_SOURCE }}
        run: |
          python -m pip install -r requirements.txt pytest
          python -m venv "$RUNNER_TEMP/summonr"
          "$RUNNER_TEMP/summonr/bin/pip" install "git+${SOURCE:?Set the variable SUMMONR_SOURCE}"
      - name: Upgrade and verify
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          "$RUNNER_TEMP/summonr/bin/python" .github/bump.py "$PACKAGE" "$VERSION" "$BRANCH" \
            "$GITHUB_STEP_SUMMARY" "$RUNNER_TEMP/bump/report.md"
          git bundle create "$RUNNER_TEMP/bump/work.bundle" "HEAD..$BRANCH"
      - uses: actions/upload-artifact@v4
        with:
          name: bump
          path: ${{ runner.temp }}/bump

  propose:
    needs: bump
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          name: bump
          path: ${{ runner.temp }}/bump
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git fetch "$RUNNER_TEMP/bump/work.bundle" "$BRANCH:$BRANCH"
          git push origin "$BRANCH"
          gh pr create --head "$BRANCH" --base "$GITHUB_REF_NAME" \
            --title "Bump $PACKAGE to $VERSION" --body-file "$RUNNER_TEMP/bump/report.md"
