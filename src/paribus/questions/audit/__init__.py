"""`audit`: scoring attribution methods against what the model does."""
