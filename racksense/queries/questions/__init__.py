"""The assistant's typed query: what it can ask, whether a site can answer it, and its SQL."""
