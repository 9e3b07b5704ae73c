"""Runs the fuzzers that the C++ files here make."""
