"""The routes, by subject. What they read of the history comes from queries/."""
