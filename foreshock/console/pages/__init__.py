"""One module for each page: its queries, and what it hands to its template."""
