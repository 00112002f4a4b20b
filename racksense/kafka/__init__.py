"""Kafka clients, set up the same way for every role."""
