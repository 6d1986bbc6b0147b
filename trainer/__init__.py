"""Models, decoding, learning and scoring. A plain loop over a list can drive it."""
