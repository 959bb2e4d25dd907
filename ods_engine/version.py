"""The version of ODS."""

__version__ = "0.1.0"
