"""Questions about a whole data set."""
