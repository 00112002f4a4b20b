"""Turning one cluster's signals into incidents, one for each cause."""
