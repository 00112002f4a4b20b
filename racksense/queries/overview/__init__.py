"""The whole fleet at one moment: in a few numbers, and GPU by GPU."""
