"""Terminal output: a `progress` bar on stderr, and a `table` in Markdown format."""
