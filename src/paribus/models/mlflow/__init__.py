"""MLflow: saved model folders and loaded pyfunc models."""
