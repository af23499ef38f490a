"""The tree of brokers: how ranks find each other, and how messages travel between them."""
