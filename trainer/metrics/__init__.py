"""BLEU, chrF and TER, as additive counts."""
