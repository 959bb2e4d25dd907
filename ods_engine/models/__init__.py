"""The documents that ODS stores."""
