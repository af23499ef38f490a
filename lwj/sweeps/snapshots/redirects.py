"""Pointing a request's paths into its snapshot."""

import os
import re
from collections.abc import Mapping

from lwj.job import templates
from lwj.sweeps.git import is_within
from lwj.sweeps.provenance import expanded
from lwj.sweeps.snapshots.scan import Project

_DELIMITERS = r"""\s:=,;|&<>()'"`"""
# A path that is absolute or leads upwards. `-I/path` and `@/path` count too.
_PATH = re.compile(
    rf"((?:^|(?<=[{_DELIMITERS}]))(?:-[A-Za-z]|@)?)((?:/|(?:\./)?\.\.(?![^/{_DELIMITERS}]))[^{_DELIMITERS}]*)"
)
# One that starts with `~` or a variable. In `"$HOME"/path`, the variable's closing quote is in the middle.
_EXPANDING_PATH = re.compile(
    rf"""(?<![^{_DELIMITERS}])(~[\w.-]*|\$(\w+)|\$\{{(\w+)\}})("(?=/))?(/[^{_DELIMITERS}]*|(?![^{_DELIMITERS}]))"""
)
SET_BY_THE_SHELL = ("PWD", "OLDPWD", "_")
_OPTION = re.compile(r"[-+\w.]*=")


class Redirects:
    def __init__(self, project: Project, cwd: str, folder: str, environ: Mapping[str, str]) -> None:
        self._project = project
        self._cwd = cwd
        self._folder = folder
        self._environ = environ

    def inside(self, path: str) -> str:
        """The snapshot's counterpart of a path in the project, or of the folder just above it."""
        return os.path.normpath(os.path.join(self._folder, os.path.relpath(path, self._project.root)))

    def path(self, path: str) -> str:
        """What leads, from the snapshot, to the frozen copy of this; or else to the same file as before."""
        whole = os.path.join(self._cwd, path)
        if not os.path.isabs(path) and not self._leaves_project(path):
            return path
        # The last link is not followed, for a program may go by its name, as a virtual environment does.
        above, name = os.path.split(os.path.normpath(whole))
        for found in (os.path.join(os.path.realpath(above), name), os.path.realpath(whole)):
            if self._project.is_frozen(found):
                return self.inside(found) + "/" * path.endswith("/")
        return whole

    def text(self, text: str) -> str:
        """A shell line, or the value of a variable, with each path in it redirected."""
        # The root's own name may hold spaces, at which the pattern would cut it.
        root = self._project.root
        if re.search(f"[{_DELIMITERS}]", root):
            whole = rf"(?<![^{_DELIMITERS}]){re.escape(root)}(?![^/{_DELIMITERS}])[^{_DELIMITERS}]*"
            text = re.sub(whole, lambda found: self.path(found[0]), text)
        first_cd = re.search(r"""\b(cd|pushd)\s+["']?""", text)

        def redirect(found: re.Match[str]) -> str:
            if first_cd and found.start() >= first_cd.end():
                is_sure = found.start() == first_cd.end()  # Later, it counts from another folder.
            else:
                is_sure = found[2] != ".."  # That may be no path at all.
            return found[1] + self.path(found[2]) if is_sure or os.path.isabs(found[2]) else found[0]

        return _EXPANDING_PATH.sub(self._expand_if_frozen, _PATH.sub(redirect, text))

    def command(self, words: list[str]) -> list[str]:
        return [
            self.text(word) if templates.is_script(words, place) else self.word(word)
            for place, word in enumerate(words)
        ]

    def word(self, word: str) -> str:
        """It may be one path with spaces in it, perhaps after `--option=`."""
        option = found[0] if (found := _OPTION.match(word)) else ""
        if os.path.lexists(os.path.join(self._cwd, rest := word.removeprefix(option))):
            return option + self.path(rest)
        return self.text(word)

    def symlink(self, path: str, target: str) -> str:
        """The target for one of the project's own links, which is relative if it stays inside."""
        folder = os.path.dirname(os.path.join(self._project.root, path))
        above, name = os.path.split(os.path.normpath(os.path.join(folder, target)))
        whole = os.path.join(os.path.realpath(above), name)  # It may come back in through another link.
        return os.path.relpath(whole, folder) if is_within(whole, self._project.root) else whole

    def _expand_if_frozen(self, found: re.Match[str]) -> str:
        start, plain_name, braced_name, quote, rest = found.groups("")
        name = plain_name or braced_name
        if name in SET_BY_THE_SHELL or (name and re.search(rf"\b(for {name}\b|{name}=)", found.string)):
            return found[0]
        path = expanded(start + rest, self._environ)
        is_one_path = os.path.isabs(path) and not re.search(f"[{_DELIMITERS}]", path)
        is_frozen = is_one_path and is_within(redirected := self.path(path), self._folder)
        return quote + redirected if is_frozen else found[0]

    def _leaves_project(self, relative: str) -> bool:
        start = os.path.relpath(self._cwd, self._project.root)
        return os.path.normpath(os.path.join(start, relative)).split("/")[0] == ".."
