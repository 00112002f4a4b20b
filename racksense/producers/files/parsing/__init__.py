"""What the readers share: headers, columns, units, values and times."""
