"""One cluster, host, GPU or MIG instance: what it is, and how it has behaved."""
