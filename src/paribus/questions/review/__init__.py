"""`review`: the answers of all the verbs, in one document."""
