"""What a fit gives back: posteriors, their diagnostics, and their export."""
