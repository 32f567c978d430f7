"""The command line, the built-in studies and the built-in sample."""
