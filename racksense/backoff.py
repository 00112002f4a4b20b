"""How long to wait before trying again."""


def backoff_seconds(failures: int, longest_seconds: float, first_seconds: float = 1) -> float:
    """The wait after so many failures in a row. It doubles with each, up to `longest_seconds`."""
    return min(first_seconds * (1 << min(failures - 1, 20)), longest_seconds) if failures else 0
