"""What a rank owns, and the part of it that a task passes on to an instance inside it."""
