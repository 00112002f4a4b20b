"""Where records end up: ClickHouse and ServiceNow."""
