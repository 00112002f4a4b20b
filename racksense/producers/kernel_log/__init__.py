"""The kernel log: its lines, the GPU events in them, and following it as it grows."""
