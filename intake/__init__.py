"""A user's own model or data file, made into a case."""
