"""sinfo. All nodes are in one partition, which answers to any name, as it does for sbatch."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lwj.client import connect
from lwj.places import INVENTED_CLUSTER
from lwj_slurm import formats, nodes, values
from lwj_slurm.formats import Column, Field
from lwj_slurm.jobs import PARTITION, user
from lwj_slurm.nodes import STATE_CODES, Node
from lwj_slurm.options import VERSION, Given, Syntax

_SYNTAX = Syntax(
    "sinfo [OPTIONS]",
    """dead,d exact,e format,o= Format,O= list-reasons,R long,l Node,N nodes,n= noheader,h partition,p=
    responding,r sort,S= states,t= summarize,s""",
    ignored="all,a clusters,M= federation hide local noconvert verbose,v",
    refused={
        "json? yaml?": "use --format, or lwj resources --json",
        "iterate,i=": "use lwj top",
        "reservation,T": "an instance has no reservations",
    },
)
_FORMATS = {
    ("list-reasons",): "%20E %9u %19H %N",
    ("Node", "long"): "%#N %.6D %#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E",
    ("Node",): "%#N %.6D %#P %6t",
    ("summarize",): "%#P %.5a %.10l %.16F %N",
    ("long",): "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N",
    (): "%#P %.5a %.10l %.6D %.6t %N",
}


class Row(NamedTuple):
    """Nodes that are alike in all that is shown of them."""

    partition: str
    nodes: list[Node]


class _Alike:
    """The value of a field by which nodes are grouped."""

    def __init__(self, of_node: Callable[[Node], object]) -> None:
        self.of_node = of_node

    def __call__(self, row: Row) -> object:
        return self.of_node(row.nodes[0])


def _by_use(amounts: Callable[[Node], tuple[int, int]]) -> Callable[[Row], str]:
    """Allocated, idle, other and total, from what each node has allocated and in all."""

    def show(row: Row) -> str:
        allocated, total = (sum(each) for each in zip(*map(amounts, row.nodes), strict=True))
        idle = sum(amounts(node)[1] - amounts(node)[0] for node in row.nodes if not node.reason)
        return f"{allocated}/{idle}/{total - allocated - idle}/{total}"

    return show


_nodes_by_use = _by_use(lambda node: (int(node.allocated_cpus > 0), 1))

FIELDS: list[Field[Row]] = [
    Field("Available", "a", "AVAIL", "up"),
    Field("features_act", "b", "ACTIVE_FEATURES", "(null)"),
    Field("CPUs", "c", "CPUS", _Alike(lambda node: node.cpus)),
    Field("Disk", "d", "TMP_DISK", "0"),
    Field("FreeMem", "e", "FREE_MEM", _Alike(lambda node: node.free_megabytes)),
    Field("Features", "f", "AVAIL_FEATURES", "(null)"),
    Field("Groups", "g", "GROUPS", "all"),
    Field("OverSubscribe", "h", "OVERSUBSCRIBE", "NO"),
    Field("Time", "l", "TIMELIMIT", "infinite"),
    Field("Memory", "m", "MEMORY", _Alike(lambda node: node.megabytes)),
    Field("NodeHost", "n", "HOSTNAMES", _Alike(lambda node: node.name)),
    Field("NodeAddr", "o", "NODE_ADDR", _Alike(lambda node: node.name)),
    Field("PriorityTier", "p", "PRIO_TIER", "1"),
    Field("Root", "r", "ROOT", "no"),
    Field("Size", "s", "JOB_SIZE", "1-infinite"),
    Field("StateCompact", "t", "STATE", _Alike(lambda node: STATE_CODES[node.state])),
    Field("User", "u", "USER", _Alike(lambda node: user() if node.reason else "Unknown")),
    Field("Version", "v", "VERSION", VERSION),
    Field("Weight", "w", "WEIGHT", "1"),
    Field("SocketCoreThread", "z", "S:C:T", _Alike(lambda node: f"1:{node.cpus}:1")),
    Field("NodeAI", "A", "NODES(A/I)", lambda row: _nodes_by_use(row).rsplit("/", 2)[0]),
    Field("MaxCPUsPerNode", "B", "MAX_CPUS_PER_NODE", "UNLIMITED"),
    Field("CPUsState", "C", "CPUS(A/I/O/T)", _by_use(lambda node: (node.allocated_cpus, node.cpus))),
    Field("Nodes", "D", "NODES", lambda row: len(row.nodes)),
    Field("Reason", "E", "REASON", _Alike(lambda node: node.reason or "none")),
    Field("NodeAIOT", "F", "NODES(A/I/O/T)", _nodes_by_use),
    Field("Gres", "G", "GRES", _Alike(Node.gres)),
    Field("TimeStamp", "H", "TIMESTAMP", "Unknown"),
    Field("PriorityJobFactor", "I", "PRIO_JOB_FACTOR", "1"),
    Field("DefaultTime", "L", "DEFAULTTIME", "n/a"),
    Field("PreemptMode", "M", "PREEMPT_MODE", "REQUEUE"),
    Field("NodeList", "N", "NODELIST", lambda row: values.show_hosts(node.name for node in row.nodes)),
    Field("CPUsLoad", "O", "CPU_LOAD", "N/A"),
    Field("Partition", "P", "PARTITION", lambda row: row.partition + "*" * (row.partition == PARTITION)),
    Field("PartitionName", "R", "PARTITION", lambda row: row.partition),
    Field("AllocNodes", "S", "ALLOCNODES", "all"),
    Field("StateLong", "T", "STATE", _Alike(lambda node: node.state)),
    Field("Cluster", "V", "CLUSTER", INVENTED_CLUSTER),
    Field("Sockets", "X", "SOCKETS", "1"),
    Field("Cores", "Y", "CORES", _Alike(lambda node: node.cpus)),
    Field("Threads", "Z", "THREADS", "1"),
    Field("AllocMem", "", "ALLOCMEM", _Alike(lambda node: node.megabytes - node.free_megabytes)),
    Field("GresUsed", "", "GRES_USED", _Alike(lambda node: node.gres(used=True))),
    Field("StateComplete", "", "STATECOMPLETE", _Alike(lambda node: node.state)),
]


def main(argv: list[str]) -> None:
    given = _SYNTAX.parse_options(argv)
    columns = _columns(given)
    with connect() as client:
        chosen = list(_selected(nodes.of(client), given))
    alike = [column.field.value.of_node for column in columns if isinstance(column.field.value, _Alike)]
    groups: dict[object, list[Node]] = {}
    for node in chosen:
        groups.setdefault(node if "Node" in given else tuple(each(node) for each in alike), []).append(node)
    rows = [Row(name, group) for name in given.words("partition") or [PARTITION] for group in groups.values()]
    if "sort" in given:
        formats.sort(rows, given["sort"], FIELDS)
    if "long" in given and "noheader" not in given:
        print(time.strftime("%a %b %d %H:%M:%S %Y"))
    formats.show(columns, rows, header="noheader" not in given)


def _columns(given: Given) -> list[Column[Row]]:
    if "Format" in given:
        return formats.parse_long(given["Format"], FIELDS)
    default = next(form for options, form in _FORMATS.items() if all(each in given for each in options))
    return formats.parse_short(given.get("format", default), FIELDS)


def _selected(found: Iterable[Node], given: Given) -> Iterable[Node]:
    names = given.read("nodes", values.hosts)
    states = {word.lower() for word in given.words("states")} - {"all"}
    if "alloc" in states or "allocated" in states:
        states.add("mixed")
    if "drain" in states:
        states.add("draining")
    return (
        node
        for node in found
        if (not names or node.name in names)
        and (not states or not states.isdisjoint((node.state, STATE_CODES[node.state])))
        and (node.reason or "list-reasons" not in given)
        and ("responding" if not node.is_up else "dead") not in given
    )
