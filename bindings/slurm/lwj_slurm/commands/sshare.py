"""sshare. An instance has no accounts, but tools ask for them before they submit."""


def main(_argv: list[str]) -> None:
    """There is no share to list."""
