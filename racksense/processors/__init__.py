"""The processors that turn samples into statuses, incidents and actions. They have no clock and no I/O."""
