"""Using each sentence at once: exact repeats, and near matches while decoding."""
