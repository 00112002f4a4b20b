"""The fault suite: real processes on a real Kafka, disturbed at random and compared with a calm run."""
