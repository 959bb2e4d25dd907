"""The checks of `ods doctor`. They change nothing."""
