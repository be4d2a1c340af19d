version: "2"
linters:
  default: standard
  enable: [errorlint, misspell, unconvert, nolintlint]
  exclusions:
    presets: [std-error-handling]
    paths: [node_modules]
