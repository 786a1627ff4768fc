"""The command line, settings and local services."""
