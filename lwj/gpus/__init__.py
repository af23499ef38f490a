"""GPUs as their drivers and the visibility masks describe them."""
