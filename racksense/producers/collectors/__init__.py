"""Collectors, which read live devices and their logs."""
