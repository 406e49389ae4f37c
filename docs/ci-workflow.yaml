name: FHIR declarations
on:
  pull_request:
    paths: ["deploy/**"]
permissions:
  contents: read
jobs:
  diff:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        environment: [staging, production]
    # Each has the variable FHIR_URL, and the secret FHIR_READ_TOKEN of a role that can only search.
    environment: ${{ matrix.environment }}-review
    env:
      OPERATOR_CONFIG: deploy/${{ matrix.environment }}/operator.yaml
      OPERATOR_MANIFESTS: deploy/declarations
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with: {go-version: stable, cache: false}
      # Replace main with the version that the Deployment runs.
      - run: go install github.com/fhiroperator/fhir-operator/cmd/operator@main
      - run: operator validate
      - name: Show the diff, and fail on an error or a problem
        shell: bash
        env:
          OPERATOR_FHIR_URL: ${{ vars.FHIR_URL }}
          # With fhir.auth oauth2, give OPERATOR_FHIR_CLIENT_ID and OPERATOR_FHIR_CLIENT_SECRET in place of these two.
          OPERATOR_FHIR_AUTH: token
          OPERATOR_FHIR_TOKEN: ${{ secrets.FHIR_READ_TOKEN }}
        run: |
          operator diff --output markdown >>"$GITHUB_STEP_SUMMARY" || test $? -eq 1
          operator diff --output json >diff.json || test $? -eq 1
          jq -e '.problems == []' diff.json
