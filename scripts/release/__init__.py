"""Writes what tests/released/ holds later code to: a release's surface, and samples of what it stores."""
