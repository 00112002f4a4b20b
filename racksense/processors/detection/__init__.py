"""The detectors: one source's samples in, its statuses, events and signals out."""
