"""The learner as a consumer of batches: its commit order and its checkpoints."""
