"""Services for those who run an instance: attributes, barriers, `lwj exec`, the log, purges and dumps."""
