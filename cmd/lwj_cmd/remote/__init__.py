"""Using an instance from another machine: `lwj --host`, and the far side of an `ssh://` URI."""
