"""Opinions on where each fixed point lies: elastix ensembles and the displacement search."""
