# The deciding code of model and impl. See docs/mutants.md.
unleash:
  workers: 1
  timeout-coefficient: 20
  exclude-files:
    - /
    - ^(batch|bookmark|clock|directory|horizon|lobby|publish|recent|start|stats|subscribe|sweep|trim|view|writer)\.go$
mutants:
  invert-logical:
    enabled: true
  invert-negatives: # It repeats arithmetic-base.
    enabled: false
