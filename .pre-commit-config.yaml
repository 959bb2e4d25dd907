# Each hook calls a make target, so it uses the same tools and versions as CI.
default_install_hook_types: [pre-commit, pre-push]

repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint
        entry: make lint
        language: system
        pass_filenames: false
        stages: [pre-commit]
      - id: docs
        name: make docs
        entry: make docs
        language: system
        pass_filenames: false
        files: ^(docs/|mkdocs\.yml$)
        stages: [pre-commit]
      - id: test-fast
        name: make test-fast
        entry: make test-fast
        language: system
        pass_filenames: false
        stages: [pre-push]
