"""A spec in the terms that a person would write it in, for the programs that `emit` hands over.

No pass that looks at the data is run, so what is written from it serves any data.
"""
