#!/bin/sh
test_description='which code a job has run'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/sweeps.sh"
. "$TEST_DIR/crashes.sh"
command -v git >/dev/null || test_skip_all 'git is not installed'
test_under_lwj

test_expect_success 'the record has the commit, and whether there were changes' '
    project clean && head=$(git rev-parse HEAD) && : >stray.log &&
    id=$(lwj submit --wait python3 train.py) && test_prints "$head" field "$id" git_commit &&
    wait_until test_prints false field "$id" git_dirty &&
    echo pass >new.py && id=$(lwj submit python3 new.py) && wait_until test_prints true field "$id" git_dirty &&
    echo pass >>train.py && mkdir below && cd below && lwj run true </dev/null &&
    wait_until test_prints true field "$(lwj last)" git_dirty
'

test_expect_success 'in a large repository, the submitter does not wait for git status' '
    project large && mkdir bin && (seq -f "a-long-name-for-a-file-%g" 2000 | xargs touch) &&
    printf "#!/bin/sh\ncase \$* in *status*) exec gated status %s \"\$@\";; esac\nexec %s \"\$@\"\n" \
        "$(command -v git)" "$(command -v git)" >bin/git && chmod +x bin/git && commit &&
    id=$(PATH=$PWD/bin:$PATH lwj submit --wait true) && test_prints "$(git rev-parse HEAD)" field "$id" git_commit &&
    await_gate status && test_prints null column git_dirty "$id" &&
    open_gate status && wait_until test_prints false field "$id" git_dirty && test_line_count 1 ../status.arrived
'

test_expect_success 'only the jobs that waited through a change have code_changed' '
    project edited && ids=$(lwj submit -J edited --hold --array 0-2 python3 train.py) && first=${ids%-*} &&
    touch train.py && lwj release "$first" && lwj wait "$first" 2>../err && test_must_be_empty ../err &&
    echo "print(\"new\")" >train.py && lwj release $((first + 1)) && lwj wait $((first + 1)) 2>../err &&
    test_grep "code changed while job $((first + 1)) waited \(train.py\)" ../err &&
    git checkout -q train.py && lwj release "$ids" && lwj wait $((first + 2)) &&
    test_prints "false true false" column code_changed "$ids" && test_prints true field $((first + 1)) code_changed &&
    lwj results -J edited >../out 2>../err && test_grep "^$((first + 1)) .*code changed$" ../out &&
    test_grep "code changed while 1 job waited" ../err
'

test_expect_success 'a rerun records the code of its own time' '
    cd edited && echo "print(\"newer\")" >train.py && commit &&
    id=$(lwj rerun --wait "$first") && test_prints false column code_changed "$id" &&
    wait_until test_prints "$(git rev-parse HEAD)" field "$id" git_commit
'

test_expect_success 'a file counts only for the jobs that name it, and not if they write it' '
    echo 1 | tee a.cfg b.cfg >log &&
    ids=$(lwj submit --hold --grid c=a,b sh -c "cat {{c}}.cfg >>log") && echo 2 >b.cfg && lwj release "$ids" &&
    lwj wait "$ids" && test_prints "false true" column code_changed "$ids" &&
    test_prints false column code_changed "$(lwj submit --wait cp b.cfg a.cfg)"
'

test_expect_success 'a path may start with ~ or a variable' '
    echo 1 >c.cfg && lines "cat ~/c.cfg" "cat \$THERE/c.cfg" "cat ~/a.cfg" >commands &&
    ids=$(HOME=$PWD lwj submit --env "THERE=$PWD" --hold --each commands) && echo 2 >c.cfg && lwj release "$ids" && lwj wait "$ids" &&
    test_prints "true true false" column code_changed "$ids"
'

test_expect_success 'a change is noticed, and kept, across restarts' '
    resumable restarted && echo true >script && lwj submit --hold sh script && lwj restart &&
    rm script && lwj release 1 && test_must_fail lwj wait 1 && lwj restart &&
    test_prints "[\"script\"]" kvs get lwj.1.changed-files
'

test_done
