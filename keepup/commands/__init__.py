"""The commands. Each imports what it needs when it runs, so that --help and status are quick.

`options` reads the shared options from the context, which is why they look unused here.
"""
