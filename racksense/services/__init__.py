"""What runs for long. Each service wires producers, processors and sinks together."""
