class InputError(Exception):
    """Input that can't be read as it is. The message names the cause and the place."""
