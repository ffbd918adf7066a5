"""One module for each command. Their imports are late, so that `--help` does not wait for torch."""
