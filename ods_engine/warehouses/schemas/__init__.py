"""Reads whole schemas: their tables' names, columns, nested fields and constraints."""
