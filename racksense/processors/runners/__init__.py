"""The two ways to run the processors: Faust over Kafka, and a plain loop."""
