"""Keeps vars, secrets and data out of everything that ODS prints, stores or sends."""
