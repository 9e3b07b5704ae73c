"""Random statements of the library, as a user writes them by hand, compared with NumPy."""
