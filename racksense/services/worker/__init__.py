"""The worker: Faust runs the processors over Kafka's partitions."""
