"""The web console: server-rendered pages over the SQL views."""
