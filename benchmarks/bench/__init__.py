"""`make bench`: racksense on Kafka, beside Prometheus. docs/reference/benchmarks.md has the method."""
