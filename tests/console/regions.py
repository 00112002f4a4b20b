def region(page, name):
    """A panel, by its title."""
    return page.get_by_role("region", name=name, exact=True)
