"""What every command owes its users: a section, examples, letters that keep their meaning, and remedies."""

import re
import subprocess

import pytest

from lwj.errors import LwjError, nearest
from lwj_cmd import remedies
from lwj_cmd.command import SECTIONS, Group
from lwj_cmd.commands import LWJ

# These keep the letters that they have in Flux, wreck or Lua.
INHERITED = ("lwj wreckrun", "lwj kvs", "lwj lua", "lwj dmesg", "lwj event", "lwj lsattr", "lwj setattr")
# Stands in for our programs, so that the shell only shows how it splits an example into words.
RECORDER = """
record() { printf '%s\\t' "$@" >&9; echo >&9; }
lwj() { record "$@"; }
kvs() { record kvs "$@"; }
wreckrun() { record wreckrun "$@"; }
exec 9>&1 >/dev/null
"""


def walk(prog="lwj", member=LWJ):
    yield prog, member
    if isinstance(member, Group):
        for name, each in member.members().items():
            yield from walk(f"{prog} {name}", each)


MEMBERS = dict(walk())
COMMANDS = {prog: member for prog, member in MEMBERS.items() if not isinstance(member, Group)}


def parse(words):
    """The name of the command that these words after `lwj` run, and what it is given."""
    prog, member = "lwj", LWJ
    words = words[2:] if words[:1] == ["--host"] else words
    while isinstance(member, Group):
        if default := member.default_for(words):
            name, member = member.default, default
        else:
            name, *words = words
            member = member.find(name)
        prog = f"{prog} {name}"
    return prog, member.parse(prog, words)


def refusal(line, capfd):
    assert LWJ.run("lwj", line.split()) == 1
    return capfd.readouterr().err


@pytest.mark.parametrize("name", LWJ.members())
def test_a_command_has_a_section(name):
    assert LWJ.find(name).section in SECTIONS


@pytest.mark.parametrize("prog", MEMBERS)
def test_a_command_has_examples_of_itself_that_parse(prog, tmp_path):
    examples = MEMBERS[prog].examples
    assert 2 <= len(examples) <= 3
    for line in examples:
        assert line in MEMBERS[prog].help(prog)
        for name in re.findall(r"<(\S+)", line):
            (tmp_path / name).touch()
        ran = subprocess.run(["bash", "-c", RECORDER + line], cwd=tmp_path, capture_output=True, text=True)
        calls = [call.split("\t")[:-1] for call in ran.stdout.splitlines()]
        parsed = [parse(words) for words in calls]
        said = [" ".join((name, *given.operands)) for name, given in parsed]
        assert any(prog in each or prog.removeprefix("lwj ") in each for each in said), line


def test_a_letter_has_one_meaning():
    meanings = {}
    for prog, command in COMMANDS.items():
        for option in command.options:
            if option.letter and not prog.startswith(INHERITED):
                meanings.setdefault(option.letter, set()).add(option.name.removesuffix("_per_task"))
    assert {letter: names for letter, names in meanings.items() if len(names) > 1} == {}


@pytest.mark.parametrize("command", ["run", "submit", "rerun", "cron add"])
@pytest.mark.parametrize(
    ("typed", "meant", "long"),
    [
        ("-t 30", "-T 30m", "--tasks-per-node"),
        ("-t30", "-T 30m", "--tasks-per-node"),
        ("-p gpu", "--partition", "--postscript"),
        ("-x node1", "--exclude", "--epilog"),
        ("-O slurm-%j.out", "only to Slurm", "{{id}}"),
    ],
)
def test_a_habit_from_slurm_is_refused_with_both_readings(command, typed, meant, long, capfd):
    said = refusal(f"{command} {typed} true", capfd)
    assert meant in said and long in said


def test_wreckrun_keeps_its_letters():
    _, given = parse(["wreckrun", "-t", "30", "-p", "gpu", "-x", "node1", "-S", "true"])
    assert given == {"tasks_per_node": 30, "postscript": "gpu", "epilog": "node1", "skip_env": True}


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ("submit --partition gpu true", "--on slurm --engine-arg=--partition=VALUE"),
        ("submit -A lab true", "--engine-arg=-AVALUE"),
        ("submit --job-name=a true", "use -J, --name"),
        ("submit -G 1 true", "use -g"),
        ("submit --dependency=afterok:1 true", "--after IDS"),
        ("submit -o out true", "for an output file, use -O"),
        ("submit --frobnicate true", "--help lists the options"),
        ("run -d afterok:1 true", "--after IDS"),
        ("run -e A=1 true", "--env NAME=VALUE"),
        ("run --array 1-2 true", "lwj submit"),
        ("run -n 2 --gpus 2 true", "how many each task gets with -g"),
        ("update 1 --retries 4", "lwj rerun"),
        ("update 1 --time 4h", "use -T"),
        ("start -N 2", "use --size"),
        ("exec -n 2 hostname", "lwj run -n"),
        ("cancel 7_3", "an id of its own"),
        ("jobs -u me", "only your own jobs"),
        ("sbatch job.sh", "use lwj submit"),
        ("inspect 1", "use lwj info"),
        ("job list", "lwj jobs"),
        ("build .", "lwj --help lists them"),
    ],
)
def test_remedies(line, remedy, capfd):
    assert remedy in refusal(line, capfd)


def test_remedies_name_only_what_exists_and_hide_nothing():
    every_option = {
        word for each in COMMANDS.values() for option in each.options for word in option.spellings()
    }
    tables = [*remedies.COMMANDS.values(), *remedies.OPTIONS.values(), remedies.OPERANDS]
    for remedy in (remedy for table in tables for remedy in table.values()):
        for name in re.findall(r"(?:use|see|and|or|to|,|;) (lwj [a-z]+)", remedy):
            assert name in MEMBERS, remedy
        assert set(re.findall(r" (--[a-z-]+)", remedy)) <= {*every_option, "--version"}, remedy
    assert not set(" ".join(remedies.COMMANDS["lwj"]).split()) & LWJ.members().keys()
    assert remedies.OPTIONS.keys() | remedies.OPERANDS.keys() <= {*COMMANDS, "wreckrun"}


@pytest.mark.parametrize(
    ("word", "guess"),
    [
        ("--waltime", "--walltime"),
        ("--aftre", "--after"),
        ("--gpu_mem", "--gpu-mem"),
        ("--gpu-m", "--gpu-mem or --gpu-model"),
        ("--partition", ""),
        ("--mail", ""),
        ("--me", ""),
        ("--retfal", ""),
    ],
)
def test_only_a_near_word_is_guessed(word, guess):
    known = ["--walltime", "--after", "--gpu-mem", "--gpu-model", "--options", "--all", "--name", "--mem"]
    assert nearest(word, known) == (f"did you mean {guess}?" if guess else "")


def test_a_variable_needs_its_value():
    with pytest.raises(LwjError, match="--env takes NAME=VALUE, not 'A'"):
        parse(["run", "--env", "A", "true"])
