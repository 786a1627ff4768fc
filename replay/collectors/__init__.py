"""Collectors read a live cluster, and publish what happens in it as public JSON records."""
