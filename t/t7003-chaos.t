#!/bin/sh
test_description='the promise holds while brokers, shells, workers and clients are killed at random'
. "$(dirname "$0")/harness.sh"
kills=${CHAOS_KILLS:-12}

# chaos SCENARIO KILLS
chaos() { mkdir "$1" && cd "$1" && python3 "$TEST_DIR/chaos/run.py" "$1" "$2" "${CHAOS_SEED:-1}"; }

test_lazy_prereq FLOCK 'flock --version'

test_expect_success FLOCK 'killing brokers and clients fails no job and no other command' '
    chaos brokers $((kills / 3))
'

test_expect_success FLOCK 'nor does it in a tree of four ranks' '
    chaos roots $((kills / 3))
'

test_expect_success FLOCK 'with shells killed too, no job is lost or repeated and no GPU shared' '
    chaos everything $((kills - 2 * (kills / 3)))
'

test_expect_success FLOCK 'nor in a tree of four ranks' '
    chaos tree $((kills / 3))
'

test_expect_success FLOCK 'nor where a shell has helper shells' '
    chaos helpers $((kills / 3))
'

test_expect_success FLOCK 'workers whose brokers and links die rejoin, and no job fails' '
    chaos links $((kills / 3))
'

test_expect_success FLOCK 'workers that die and join again lose and repeat no job, and share no GPU' '
    chaos workers $((kills / 3))
'

test_done
