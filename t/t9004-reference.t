#!/bin/sh
test_description='the pages that make docs generates, and the JSON that the manual lists'
. "$(dirname "$0")/harness.sh"

REFERENCE=$TEST_SOURCE/docs/reference

test_expect_success 'the pages are current; if not, run make docs' '
    mkdir generated &&
    python3 "$TEST_SOURCE/docs/tools/reference.py" generated &&
    for page in generated/*; do
        test_cmp "$REFERENCE/${page#*/}" "$page" || return 1
    done
'

test_expect_success 'they have commands, subcommands, options, -o names, fields and settings' '
    for text in "# lwj top$" "# kvs get$" "-g, --gpus-per-task N" "gpubind"; do
        test_grep ".$text" generated/commands.md || return 1
    done &&
    test_grep exit_code generated/fields.md &&
    test_grep "^| .gpus\.max" generated/settings.md
'

test_expect_success 'lwj resources --json has the members that the manual lists, and no others' '
    lwj start --gpus 1 lwj resources --json >listing &&
    sed -n "s/^ *\"\([a-z_]*\)\":.*/\1/p" listing | sort -u >printed &&
    grep -E "^\| (The whole|Each of)" "$REFERENCE/watching.md" | grep -o "\`[a-z_]*\`" | tr -d "\`" |
        sort -u | test_cmp - printed
'

test_done
