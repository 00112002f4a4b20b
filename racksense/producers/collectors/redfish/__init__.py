"""PDUs and the controllers of hosts, trays and racks, over Redfish."""
