"""`make bench`: racksense on real Kafka, beside real Prometheus. docs/benchmarks.md has the method."""
