"""Questions in plain language, answered by typed queries on the history."""
