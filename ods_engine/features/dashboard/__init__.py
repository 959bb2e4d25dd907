"""What the dashboard shows: a `Dashboard` keeps a `View` current, and pages are made from it."""
