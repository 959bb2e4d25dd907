"""Explains why a run failed, without showing any of its data, and runs it again."""
