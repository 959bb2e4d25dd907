"""Change review: what breaks, what it costs and whom to tell."""
