SECRETS = {"OPS_TOKEN": "o" * 24, "DEPLOY_TOKEN": "d" * 24, "WALL_TOKEN": "w" * 24}
TOKENS = [
    {"name": "ops", "role": "operate", "secret": {"env": "OPS_TOKEN"}},
    {"name": "deploy", "role": "operate", "secret": {"env": "DEPLOY_TOKEN"}},
    {"name": "wall", "secret": {"env": "WALL_TOKEN"}},
]
OPERATOR, OTHER_OPERATOR, READER = ({"Authorization": f"Bearer {secret}"} for secret in SECRETS.values())
