"""Show or change the settings.

Without a COMMAND, it does what show does.
"""
