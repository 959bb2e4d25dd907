"""Source drift. Every run imports `tracking`, so this file imports nothing."""
