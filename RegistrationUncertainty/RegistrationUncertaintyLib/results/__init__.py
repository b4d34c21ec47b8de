"""Settings, grids and the result folder's format. Needs only numpy, so every layer may import it."""
