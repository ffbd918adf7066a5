"""The dashboard's views. Each module has a `layout` and, where it has callbacks, a `connect`."""
