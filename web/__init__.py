"""What surrounds the page on the network: the server, its guards and the JSON API."""
