"""The typed results that `Engine` returns and every surface presents."""
