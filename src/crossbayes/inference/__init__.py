"""What is to be fitted, and how: a spec bound to its data, the settings, and simulation."""
