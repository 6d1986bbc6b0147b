"""The panels as a live page, and as a report."""
