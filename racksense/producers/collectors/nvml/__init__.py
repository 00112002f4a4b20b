"""This host's NVIDIA GPUs, read through NVML. Only `control` changes a setting."""
