"""The trainer consumer, and the recorder with its tables."""
