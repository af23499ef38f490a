"""The KVS against nested dictionaries, through refusals, restarts and crashes."""

import copy
import tempfile
from contextlib import suppress
from unittest.mock import Mock

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from lwj import limits
from lwj.errors import LwjError
from lwj_broker.core.rounds import Rounds
from lwj_broker.kvs.service import Kvs
from lwj_broker.storage.store import Store

# "a-" and "a/" sort on either side of "a.", and the last name is not UTF-8.
KEYS = st.lists(st.sampled_from(["a", "a-", "a/", "\udce9"]), min_size=1, max_size=3).map(".".join)
OPS = st.one_of(
    st.tuples(st.sampled_from(["put", "append"]), KEYS, st.binary(max_size=2)),
    st.tuples(st.sampled_from(["link", "copy", "move"]), KEYS, KEYS),
    st.tuples(st.sampled_from(["mkdir", "unlink", "remove", "require-empty"]), KEYS, st.none()),
)


class RefusedError(Exception):
    pass


def require(condition):
    if not condition:
        raise RefusedError


def at(root, names):
    for name in names:
        root = root.get(name) if isinstance(root, dict) else None
    return root


def resolve(root, key, follow=False):
    names = key.split(".")
    for _ in range(limits.LINK_CHAIN + 1):
        ends = range(1, len(names) + follow)
        end = next((end for end in ends if isinstance(at(root, names[:end]), str)), None)
        if end is None:
            return names
        names = at(root, names[:end]).split(".") + names[end:]
    raise RefusedError


def write(root, names, entry):
    for name in names[:-1]:
        if not isinstance(root.get(name), dict):
            root[name] = {}
        root = root[name]
    root[names[-1]] = entry


def apply(root, name, key, argument):
    names = resolve(root, key)
    present = at(root, names)
    if name in ("put", "link", "mkdir"):
        write(root, names, {} if name == "mkdir" else argument)
    elif name == "append":
        require(isinstance(present, bytes | None))
        write(root, names, (present or b"") + argument)
    elif name == "require-empty":
        require(not (isinstance(present, dict) and present))
    elif name in ("unlink", "remove"):
        require(present is not None or name == "unlink")
        if present is not None:
            del at(root, names[:-1])[names[-1]]
    else:
        source = resolve(root, argument)
        entry = copy.deepcopy(at(root, source))
        require(entry is not None)
        if name == "move":
            require(names == source or names[: len(source)] != source)
            del at(root, source[:-1])[source[-1]]
        write(root, names, entry)


class KvsAgainstModel(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.root, self.version = {}, 0
        self.durable = {}, 0
        self.open()

    def open(self):
        self.store = Store(self.folder.name)
        self.rounds = Rounds(self.store)
        empty_mount = Mock(get=lambda path: None, children=lambda path: {}, write=lambda path, entry: False)
        self.kvs = Kvs(self.store, self.rounds, empty_mount, lambda: empty_mount)
        self.heard = {}

    def teardown(self):
        self.store.close()
        self.folder.cleanup()

    @rule(ops=st.lists(OPS, min_size=1, max_size=3))
    def commit(self, ops):
        draft = copy.deepcopy(self.root)
        with suppress(RefusedError):
            for op in ops:
                apply(draft, *op)
            self.root, self.version = draft, self.version + 1
        with suppress(LwjError):
            self.kvs.commit(ops)

    @rule(key=KEYS)
    def watch(self, key):
        request = Mock(send=lambda item: self.heard.update({key: item["entry"]}))
        self.kvs.watch(request, key, deep=True)

    @rule()
    def answer(self):
        self.rounds.finish()
        self.durable = self.root, self.version

    @rule(cleanly=st.booleans())
    def restart(self, cleanly):
        """A crash loses exactly the commits that were not answered."""
        if cleanly:
            self.answer()
        self.store.close()
        self.root, self.version = self.durable
        self.open()

    @invariant()
    def contents_agree(self):
        assert self.kvs.find(".", deep=True) == self.root
        assert self.kvs.stored.version() == self.version

    @invariant()
    def watchers_are_up_to_date(self):
        for key, entry in self.heard.items():
            expected = None
            with suppress(RefusedError):
                expected = at(self.root, resolve(self.root, key, follow=True))
            assert entry == expected


TestKvsAgainstModel = KvsAgainstModel.TestCase
TestKvsAgainstModel.settings = settings(
    max_examples=60,
    stateful_step_count=40,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
