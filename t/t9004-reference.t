#!/bin/sh
test_description='docs/reference.md, which make docs generates, and the JSON that the manual lists'
. "$(dirname "$0")/harness.sh"

PAGE=$TEST_DIR/../docs/reference.md

test_expect_success 'the page is current; if not, run make docs' '
    python3 "$TEST_DIR/../docs/tools/reference.py" >generated &&
    test_cmp "$PAGE" generated
'

test_expect_success 'it has commands, subcommands, options, -o names, fields and settings' '
    for text in "# lwj top$" "# kvs get$" "-g, --gpus-per-task N" "gpubind" "exit_code" "gpus\.max"; do
        test_grep ".$text" "$PAGE" || return 1
    done
'

test_expect_success 'each of its links leads to a heading' '
    sed -n "s/^##* //p" "$PAGE" | tr "[:upper:] " "[:lower:]-" | tr -cd "[:alnum:]\n-" | sort -u >headings &&
    grep -o "(#[^)]*)" "$PAGE" | tr -d "(#)" | sort -u >links &&
    test_prints "" comm -13 headings links
'

test_expect_success 'lwj resources --json has the members that the manual lists, and no others' '
    lwj start --gpus 1 lwj resources --json >listing &&
    sed -n "s/^ *\"\([a-z_]*\)\":.*/\1/p" listing | sort -u >printed &&
    grep -E "^\| (The whole|Each of)" "$TEST_DIR/../docs/watching.md" | grep -o "\`[a-z_]*\`" | tr -d "\`" |
        sort -u | test_cmp - printed
'

test_done
