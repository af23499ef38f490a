# shellcheck shell=sh
#
# What tests assert and wait with. Each function says why it failed, on stderr. harness.sh loads this.

test_fail() {
    printf '%s\n' "$*" >&2
    return 1
}

# test_cmp EXPECTED ACTUAL: the two files are the same.
test_cmp() { diff -u -- "$1" "$2" >&2; }

# test_equal EXPECTED ACTUAL: the two strings are the same.
test_equal() { test "$1" = "$2" || test_fail "expected '$1', got '$2'"; }

# test_grep [!] PATTERN FILE: a line of FILE matches the extended regular expression (with `!`, none does).
test_grep() {
    local wanted=0
    if test "$1" = '!'; then wanted=1 && shift; fi
    grep -aqE -e "$1" -- "$2"
    test $? = "$wanted" || test_fail "'$1' should$(test "$wanted" = 0 || echo ' not') be in $2: $(cat -- "$2")"
}

# test_must_be_empty FILE
test_must_be_empty() { test_cmp /dev/null "$1"; }

# test_line_count N FILE
test_line_count() { test "$(wc -l <"$2")" = "$1" || test_fail "$2 should have $1 lines: $(cat -- "$2")"; }

# test_expect_code CODE CMD...
test_expect_code() {
    local wanted="$1"
    shift
    "$@"
    set -- $? "$*"
    test "$1" = "$wanted" || test_fail "exit code $1, not $wanted: $2"
}

# test_must_fail CMD...: CMD exits non-zero, but neither from a signal nor for being missing.
test_must_fail() {
    "$@"
    set -- $? "$*"
    { test "$1" -gt 0 && test "$1" -lt 126; } || test_fail "exit code $1 is no plain failure: $2"
}

# test_prints EXPECTED CMD...: CMD succeeds, and prints EXPECTED (final newlines aside).
test_prints() {
    local wanted="$1" printed
    shift
    printed=$("$@") || test_fail "exit code $?: $*" || return 1
    test_equal "$wanted" "$printed"
}

# test_refused PATTERN CMD...: CMD fails, with one line on stderr, which matches and is no traceback.
test_refused() {
    local pattern="$1" said
    shift
    said=$(mktemp) || return 1
    test_must_fail "$@" 2>"$said" || test_fail "$(cat "$said")" || return 1
    test_line_count 1 "$said" && test_grep ! Traceback "$said" && test_grep "$pattern" "$said"
}

# wait_until CMD...: try CMD until it succeeds, for at most $TEST_PATIENCE seconds.
# For a pipeline, or a $(...) that must be taken afresh each time, write `wait_until eval "..."`.
wait_until() {
    local deadline=$(($(date +%s) + ${TEST_PATIENCE:-120}))
    until "$@" >/dev/null 2>&1; do
        if test "$(date +%s)" -ge "$deadline"; then
            "$@" || test_fail "gave up waiting for: $*"
            return
        fi
        sleep 0.05
    done
}

# lines WORD...: each word on a line.
lines() { printf '%s\n' "$@"; }

# field ID KEY: a value of the job's record, with a string bare.
field() { kvs get -j "lwj.$1.$2"; }

# await_state ID STATE: wait until the job is in STATE, which must be one that it stays in.
await_state() { wait_until test_prints "$2" field "$1" state; }

# await_gate NAME [N]: wait until N tasks (default 1) run `gated NAME`. NAME.arrived lists their pids.
await_gate() { wait_until awk "END { exit NR < ${2:-1} }" "$TEST_SCRATCH/$1.arrived"; }

# open_gate NAME: let every `gated NAME` go on, now and later.
open_gate() { : >"$TEST_SCRATCH/$1.open"; }

# process_is_gone PID: there is no such process, or only its zombie.
process_is_gone() { ! grep -qs '^State:.[^Z]' "/proc/$1/status"; }

# on_terminal SCRIPT: run SCRIPT with a terminal for its output, which is printed. Exits with its code.
on_terminal() {
    python3 -c 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))' \
        sh -c "$1" </dev/null
}

# patched_install DIR: make DIR/bin, with commands whose every Python process first runs DIR/patch.py.
# PYTHONPATH could not do that, because lwj's own processes ignore it.
patched_install() {
    python3 - "$1" <<'END'
import pathlib, site, sys, sysconfig, venv
folder, scripts = pathlib.Path(sys.argv[1]).absolute(), pathlib.Path(sysconfig.get_path("scripts"))
venv.create(folder, symlinks=True)
lines = [f"import site; site.addsitedir({each!r})" for each in site.getsitepackages()]
(next(folder.glob("lib/*/site-packages")) / "patch.pth").write_text("\n".join([*lines, str(folder), "import patch"]))
for name in ("lwj", "kvs", "wreckrun"):
    body = (scripts / name).read_text().partition("\n")[2]
    (folder / "bin" / name).write_text(f"#!{folder}/bin/python\n{body}")
    (folder / "bin" / name).chmod(0o755)
END
}

# json_fields FILE NAME...: print those members of a JSON object as a list; of a JSON array, a line for each.
json_fields() {
    python3 -c 'import json, sys
found = json.load(open(sys.argv[1]))
for each in found if isinstance(found, list) else [found]:
    print(json.dumps([each[name] for name in sys.argv[2:]]))' "$@"
}
