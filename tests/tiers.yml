fast: [sql/test_*.py]
standard: []
