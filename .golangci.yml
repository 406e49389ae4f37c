version: "2"
linters:
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, gocritic, lll, misspell, nilnesserr, revive, unconvert, unparam, wastedassign]
  settings:
    lll:
      line-length: 120
      tab-width: 4
    errcheck:
      # A buffered writer keeps its first error for Flush.
      exclude-functions: [(*bufio.Writer).Write, (*bufio.Writer).WriteByte, (*bufio.Writer).WriteString]
    misspell:
      # Tests misspell these on purpose.
      ignore-rules: [identifer, nto]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports, golines]
  settings:
    goimports:
      local-prefixes: [github.com/fhiroperator/fhir-operator]
    golines:
      max-len: 120
      tab-len: 4
      shorten-comments: false
      reformat-tags: false
      chain-split-dots: false
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
