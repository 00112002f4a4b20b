"""`make bench`: racksense on real Kafka, beside real Prometheus. docs/reference/benchmarks.md has the method."""
