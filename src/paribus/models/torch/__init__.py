"""torch modules and exported programs."""
