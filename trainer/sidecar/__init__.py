"""OpenNMT's own programs, run beside keepup: pyonmttok has no build for a current Python."""
