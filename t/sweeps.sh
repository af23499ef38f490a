# shellcheck shell=sh
#
# For the tests of sweeps.

# project NAME: make a git checkout with one commit, whose train.py prints "old", and enter it.
project() {
    mkdir "$1" && cd "$1" &&
        git init -q && echo 'print("old")' >train.py && lines data outputs __pycache__ >.gitignore && commit
}

commit() { git add -A && git -c user.name=test -c user.email=test@example.com commit -qm commit; }

# column NAME [OPTIONS]: that member of each row of lwj results, as JSON, on one line.
column() {
    local name="$1"
    shift
    lwj results --json "$@" |
        python3 -c 'import json, sys; print(*(json.dumps(row[sys.argv[1]]) for row in json.load(sys.stdin)))' "$name"
}
