"""Who reads the project's tables and columns, from the warehouse's own records."""
