"""Predictions against measured errors."""
