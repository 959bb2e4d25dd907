"""Keys and relationships: what a project's tests, constraints and joins say about its tables."""
