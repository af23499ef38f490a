"""What a shell does about crashes: of its broker, and of the shell before it."""
