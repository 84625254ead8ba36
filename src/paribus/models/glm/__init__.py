"""Generalised linear models, from statsmodels and glum: a link of a sum of terms."""
