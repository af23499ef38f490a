"""What a submission has as a whole: its results, its code, its limit of failures and its notifications."""
