"""Files into segments, and the replay clock."""
