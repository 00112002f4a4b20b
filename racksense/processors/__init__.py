"""The pure processors that turn samples into statuses and incidents, and the two runners."""
