"""Source drift: tracks the schemas of sources, and carries their changes into the project.

Each inspection that finds a different schema records a new version. The change stays pending until
a propagation has edited the source's YAML and rebuilt the models that it affects. Every run imports
`listener`, so this file imports nothing.
"""
