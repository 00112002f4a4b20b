"""This host's NVIDIA GPUs, read through NVML. Only `control` changes a setting."""

from racksense.producers.collectors.nvml.collector import NvmlCollector

__all__ = ["NvmlCollector"]
