"""The question suite of `racksense ask`: see README.md."""
