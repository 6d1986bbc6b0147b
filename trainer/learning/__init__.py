"""What changes weights, and what decides whether it may."""
