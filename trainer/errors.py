class ModelError(Exception):
    """A model or checkpoint that can't be used. The message names the cause and the place."""
