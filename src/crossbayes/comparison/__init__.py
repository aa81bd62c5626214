"""Whether programs are the same model."""
