version: "2"
linters:
  default: standard
  enable:
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usetesting
  exclusions:
    presets:
      - std-error-handling
  settings:
    testifylint:
      disable:
        - require-error
formatters:
  enable:
    - gofmt
    - goimports
