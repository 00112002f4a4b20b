"""The contract with other programs: records, their Avro schemas, topics and framing."""
