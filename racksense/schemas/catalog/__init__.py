"""What racksense knows about each field, cause and action, declared once."""
