"""NVIDIA's dcgm-exporter: its text and labels, Prometheus's answers about it, and scraping it."""
