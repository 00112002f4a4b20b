"""Who may ask: host names, tokens, roles and passkeys."""
