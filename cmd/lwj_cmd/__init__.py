"""The commands. Only this layer prints and exits."""
