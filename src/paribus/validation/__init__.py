"""The verbs that put other verbs to work for a lender or a validator."""
