"""Event schemas, the log that holds them, and the rules that cut it into batches."""
