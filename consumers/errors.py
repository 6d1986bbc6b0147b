class RunError(Exception):
    """A run that can't go on as asked. The message names the cause and the place."""
