"""What differs from one cloud to the next."""
