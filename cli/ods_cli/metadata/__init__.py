"""`ods metadata`: finds changes to the schemas of sources, and carries them through."""
