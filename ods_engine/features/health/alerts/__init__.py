"""Turns failures into incidents, and tells webhooks once of each and once of its end."""
