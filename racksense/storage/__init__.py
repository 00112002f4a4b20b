"""What racksense keeps on local disk: SQLite files, the agent's spool and the journal."""
