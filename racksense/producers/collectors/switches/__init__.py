"""Switches, read over gNMI. Its modules load gRPC, so import them only where a switch is in play."""
