"""The isotropic working grid, the image pair on it, and the resampling that all stages share."""
