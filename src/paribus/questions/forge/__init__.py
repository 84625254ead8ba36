"""`forge`: twins that an attribution method can't tell from the model."""
