"""The thermal guard: it protects a host's GPUs from inside the agent, with or without Kafka.

`policy`, `forecast` and `escalation` are pure. `watch` applies them to one GPU, and `threads` to all.
"""
