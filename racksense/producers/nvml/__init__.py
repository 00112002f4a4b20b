"""This host's NVIDIA GPUs, read through NVML. Only `control` changes a setting."""

from racksense.producers.nvml.collector import NvmlCollector

__all__ = ["NvmlCollector"]
