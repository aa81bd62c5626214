"""The machine that we run on: its files, its threads, its terminal, and what is installed."""
