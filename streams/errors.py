class StreamError(Exception):
    """A log that can't be used, or not as asked. The message names the cause and the place."""
