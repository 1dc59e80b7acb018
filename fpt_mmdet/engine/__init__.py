"""From a config's name and a command's options to a running MMEngine `Runner`."""
