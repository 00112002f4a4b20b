"""Text as people really save it, whatever it is about."""
