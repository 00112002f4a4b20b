"""This host's NVIDIA GPUs, read through NVML. Nothing here changes a setting."""

from racksense.producers.nvml.collector import NvmlCollector

__all__ = ["NvmlCollector"]
