"""Accounting: the ledger of what jobs have used, which no purge touches, and the reports made from it."""
