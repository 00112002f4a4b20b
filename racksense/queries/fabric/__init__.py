"""The fabric at one moment: what its counters read, laid over what the inventory intends."""
