"""sacctmgr. An instance has no accounts, but tools ask for them before they submit."""

from lwj_slurm.options import unsupported


def main(argv: list[str]) -> None:
    if {"list", "show"}.isdisjoint(argv):
        raise unsupported("accounts", "sacctmgr can only list them, and finds none")
