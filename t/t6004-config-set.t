#!/bin/sh
test_description='lwj config set and unset'
. "$(dirname "$0")/harness.sh"

LWJ_CONFIG=$PWD/settings/user.toml
LWJ_SITE_CONFIG=$PWD/site.toml
export LWJ_CONFIG LWJ_SITE_CONFIG

shown() { lwj config "$1" | sed -n 's/^[^ ]* *[^ ]*\.toml  //p'; }

test_expect_success 'a default that is set holds for the next job' '
    lwj config set defaults.walltime 1h30m &&
    test_prints 5400 lwj start sh -c "lwj run true && kvs get lwj.1.walltime"
'

test_expect_success 'each kind of value is typed as on a command line' '
    lwj config set defaults.mem 8G && test_prints \"8G\" shown defaults.mem &&
    lwj config set defaults.gpus-per-task 0.5 && test_prints 0.5 shown defaults.gpus-per-task &&
    lwj config set gpus.skip-busy no && test_prints false shown gpus.skip-busy &&
    lwj config set defaults.name 7 && test_prints \"7\" shown defaults.name &&
    lwj config set defaults.engine-arg -A "a \"b" && test_prints "[\"-A\", \"a \\\"b\"]" shown defaults.engine-arg &&
    lwj config set engines.k8s.node-selector a.io/b=c &&
    test_prints "{\"a.io/b\" = \"c\"}" shown engines.k8s.node-selector
'

test_expect_success 'a setting of the instance needs no warning while none runs' '
    lwj config set gpus.max 2 2>err && test_must_be_empty err
'

test_expect_success 'a refusal leaves the file as it was' '
    cp "$LWJ_CONFIG" before &&
    test_refused "did you mean gpus.max" lwj config set gpus.mx 1 &&
    test_refused "did you mean gpus.max" lwj config unset gpus.mx &&
    test_refused "takes a size with its unit" lwj config set defaults.mem 8 &&
    test_refused "takes true or false" lwj config set gpus.enabled maybe &&
    test_refused "takes one value" lwj config set gpus.max 1 2 &&
    test_refused "no VALUE given" lwj config set gpus.max &&
    echo "gpus.enabled = false" >site.toml &&
    test_refused "turned off .*site.toml" lwj config set gpus.enabled true &&
    test_cmp before "$LWJ_CONFIG"
'

test_expect_success 'comments, the mode and a link stay, and a bad line can be taken out' '
    printf "\357\273\277# mine\r\n[gpus]\r\nmax = 1  # for now\r\nmaks = 2\r\n" >dotfile && chmod 640 dotfile &&
    ln -sf "$PWD/dotfile" "$LWJ_CONFIG" &&
    lwj config set gpus.max 3 && lwj config unset gpus.maks && lwj config unset defaults.mem &&
    test_prints "$(lines "# mine" "[gpus]" "max = 3  # for now")" cat dotfile &&
    test_prints 640 stat -c %a dotfile
'

test_done
