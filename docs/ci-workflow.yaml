name: FHIR declarations
on:
  pull_request:
    paths: ["declarations/**"]
permissions:
  contents: read
jobs:
  diff:
    runs-on: ubuntu-latest
    env:
      OPERATOR_MANIFESTS: declarations
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: stable, cache: false}
      # Pin the version that the Deployment runs.
      - run: go install github.com/fhiroperator/fhir-operator/cmd/operator@main
      - run: operator validate
      - name: Show the diff, and fail if the server refuses it
        env:
          OPERATOR_FHIR_URL: ${{ vars.FHIR_URL }}
          OPERATOR_FHIR_TOKEN: ${{ secrets.FHIR_READ_TOKEN }}
        run: operator diff --output markdown >>"$GITHUB_STEP_SUMMARY" || test $? -eq 1
