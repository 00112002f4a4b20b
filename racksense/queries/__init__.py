"""Every read of the history in ClickHouse."""
