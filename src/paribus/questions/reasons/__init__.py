"""`reasons`: the principal reasons for each refusal, and a test of those given today."""
