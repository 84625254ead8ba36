"""scikit-learn's estimators, pipelines and meta-estimators."""
