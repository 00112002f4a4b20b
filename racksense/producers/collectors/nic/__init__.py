"""RDMA NICs: what their counters mean, and reading them on a host."""
