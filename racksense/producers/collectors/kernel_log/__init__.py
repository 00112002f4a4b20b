"""The kernel log and other system logs: their lines, GPU events and patterns, and following them."""
