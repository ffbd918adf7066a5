"""From a request to a cached result. Nothing here knows Dash."""
