"""PDUs over SNMP: polls and traps."""
