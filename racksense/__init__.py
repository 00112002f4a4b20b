"""racksense."""
