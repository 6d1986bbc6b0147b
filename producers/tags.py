"""Moved to `streams.tags`."""

from streams.tags import find_tags, is_block, is_placeholder

__all__ = ["find_tags", "is_block", "is_placeholder"]
