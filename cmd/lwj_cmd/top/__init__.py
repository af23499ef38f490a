"""`lwj top`. `feed` and `tail` ask the broker, `lines` words the answers, and `app` shows them."""
