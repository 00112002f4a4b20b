"""The long-running jobs, each wiring producers, processors and sinks together."""
