"""The demo: a simulated `site`, the `story` of its day, and the `playing` of that through a real machine."""
