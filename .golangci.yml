version: "2"
linters:
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, gocritic, misspell, nilnesserr, revive, unconvert, unparam, wastedassign]
  settings:
    errcheck:
      # A buffered writer keeps its first error for Flush.
      exclude-functions: [(*bufio.Writer).Write, (*bufio.Writer).WriteByte, (*bufio.Writer).WriteString]
    misspell:
      # Tests misspell these on purpose.
      ignore-rules: [identifer, nto]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
