"""What users call. Every interface runs these functions."""
