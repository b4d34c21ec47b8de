"""Models, their predictions, and the maps and warnings that follow from them."""
