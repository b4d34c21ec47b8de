"""Opinions on where each fixed point lies: elastix ensembles, the displacement search and patches."""
