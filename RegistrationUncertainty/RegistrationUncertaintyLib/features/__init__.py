"""Statistics of posteriors and images, pooled over boxes: what the forests see."""
