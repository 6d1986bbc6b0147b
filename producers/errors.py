import logging

logger = logging.getLogger("keepup.input")  # under the name whose warnings the commands show


class InputError(Exception):
    """Input that can't be read as it is. The message names the cause and the place."""
