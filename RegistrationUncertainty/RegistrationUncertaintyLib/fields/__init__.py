"""Ensemble fields: labels, intensities, doses and points of the moving image, pushed through a posterior."""
