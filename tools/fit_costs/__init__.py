"""Measures models on the emulated cores, and fits the rates of the cost model to them."""
