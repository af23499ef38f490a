#!/bin/sh
test_description='jobs that run in a frozen copy of their code'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/sweeps.sh"
. "$TEST_DIR/workers.sh"
command -v git >/dev/null || test_skip_all 'git is not installed'
worker_settings
export LWJ_SNAPSHOT_DIR="$TEST_SCRATCH/snapshots"
test_under_lwj --cores 2
test_lazy_prereq UNSHARE 'unshare -m true'

# frozen [OPTIONS] CMD...: submit with a snapshot, spoil all the code, and print what the job then prints.
frozen() {
    id=$(lwj submit --hold --snapshot "$@" 2>"$TEST_SCRATCH/err") || test_fail "$(cat "$TEST_SCRATCH/err")" || return 1
    git ls-files -co --exclude-standard "$(git rev-parse --show-toplevel)/*.py" | xargs sed -i s/old/new/ &&
        lwj release "$id" && { lwj wait "$id" || :; } && lwj logs "$id" 2>&1 &&
        git ls-files -co --exclude-standard "$(git rev-parse --show-toplevel)/*.py" | xargs sed -i s/new/old/
}

snapshots() { find "$LWJ_SNAPSHOT_DIR" -name .manifest | wc -l; }

test_expect_success 'it has the tracked and the new files with their edits, and links to the ignored ones' '
    project first && mkdir data outputs empty __pycache__ && echo 1 >data/set && echo "print(\"old helper\")" >helper.py &&
    echo "import helper; open(\"outputs/model\", \"w\").write(open(\"data/set\").read())" >>train.py &&
    test_prints "$(lines old "old helper")" frozen -O log python3 train.py &&
    test_prints 1 cat outputs/model && test_grep old log &&
    folder=$(field 1 snapshot) && test_grep "$folder$" ../err && test_prints "$folder" field 1 cwd &&
    test -L "$folder/data" && test -d "$folder/empty" && test ! -L "$folder/__pycache__" && test ! -e "$folder/.git" &&
    test_prints "true false" echo "$(field 1 git_dirty)" "$(column code_changed 1)"
'

test_expect_success 'contents are stored once and read-only, in a folder for each submission' '
    cd first && lwj submit --wait --snapshot true && second=$(field 2 snapshot) &&
    test "$second" != "$folder" && test_prints "$(stat -c "%i 444" "$folder/.gitignore")" stat -c "%i %a" "$second/.gitignore"
'

test_expect_success 'a rerun has the same snapshot, which goes with its last job' '
    echo "print(\"new\")" >first/train.py && lwj rerun --wait 1 && test_prints "$folder" field 3 cwd &&
    test_prints "$(lines old "old helper")" lwj logs 3 &&
    lwj purge 1-2 && test -d "$folder" && test ! -e "$second" &&
    lwj purge 3 && test_prints "$LWJ_SNAPSHOT_DIR/contents" find "$LWJ_SNAPSHOT_DIR" -mindepth 1 && test -e first/data/set
'

test_expect_success 'what a job wrote is purged only when asked' '
    project writing && id=$(lwj submit --wait --snapshot touch result) && folder=$(field "$id" snapshot) &&
    test_prints "would remove 0 snapshots" lwj purge --snapshots --dry-run &&
    test_prints "$(lines "would purge 1 job: $id" "would remove 1 snapshot" "$folder")" lwj purge "$id" --snapshots --dry-run &&
    lwj purge "$id" 2>../err && test_grep "kept $folder" ../err &&
    test_prints "$(lines "would remove 1 snapshot" "$folder")" lwj purge --snapshots --dry-run && test -e "$folder/result" &&
    test_prints "removed 1 snapshot" lwj purge --snapshots && test ! -e "$folder"
'

test_expect_success 'a snapshot stays for a job that was submitted from it, and a restored copy never removes it' '
    project driving && id=$(lwj submit --wait --snapshot lwj submit -J child --hold python3 train.py) &&
    lwj dump ../saved.tar && lwj restore --state-dir ../copy ../saved.tar &&
    FLUX_URI= lwj start --state-dir ../copy sh -c "lwj cancel --all && lwj purge --all --snapshots" &&
    lwj purge "$id" && lwj release -J child && lwj wait -J child && test_prints old lwj logs child &&
    lwj purge -J child && test_prints 0 snapshots
'

test_expect_success ROOT 'root overwrites an old result in its own snapshot alone' '
    project rooted && echo old | tee kept.csv >"edited one" && commit && mkdir runs && echo older | tee "edited one" >runs/new &&
    reader=$(lwj submit --hold --snapshot cat "edited one" runs/new kept.csv) &&
    writer=$(lwj submit --wait --snapshot sh -c "echo new | tee edited?one runs/new kept.csv") &&
    lwj release "$reader" && lwj wait "$reader" && test_prints "$(lines older older old)" lwj logs "$reader" &&
    lwj purge --snapshots "$reader,$writer"
'

test_expect_success 'a placeholder does not keep an ignored folder from being linked' '
    project placeholders && mkdir runs logs docs && touch runs/.gitkeep runs/earlier docs/README.md &&
    lines "runs/*" "!.gitkeep" >>.gitignore && lines "*" "!.gitignore" >logs/.gitignore && commit &&
    id=$(lwj submit --wait --snapshot touch runs/new logs/new docs/new) &&
    test -e runs/new && test -e logs/new && test ! -e docs/new && lwj purge --snapshots "$id"
'

test_expect_success 'a submission that does not come about leaves none' '
    project refused && test_refused "cores" lwj submit --snapshot -c 99 true && test_prints 0 snapshots &&
    lwj submit --once -J one --snapshot true && lwj submit --once -J one --snapshot true && test_prints 1 snapshots
'

test_expect_success 'paths into the checkout are redirected, and those out of it still lead there' '
    echo outside >beside && project "with space" && mkdir lib sub && echo "print(\"old\")" >lib/module.py &&
    ln -s "$PWD/train.py" link.py.lnk && ln -s "$PWD" ../alias &&
    test_prints old frozen python3 "$PWD/train.py" && test_prints old frozen python3 ../alias/train.py &&
    test_prints old frozen sh -c "cd \"$PWD\" && python3 train.py" && test_prints old frozen python3 link.py.lnk &&
    test_prints old frozen --env "PYTHONPATH=/absent:$PWD/lib" python3 -c "import module" &&
    test_prints old frozen sh -c "cd sub && python3 ../train.py" &&
    cd sub && test_prints old frozen python3 ../train.py && test_prints outside frozen cat ../../beside &&
    test_refused "wrong file" lwj submit --snapshot --grid "file=$PWD/../train.py" python3 "{{file}}"
'

test_expect_success 'so are paths that start with ~ or a variable' '
    above=$PWD && project home && echo outside >../other && export HOME="$above" CODE="$PWD" &&
    for script in "python3 ~/home/train.py" "cd ~/home && python3 train.py" "python3 \$HOME/home/train.py" \
        "python3 \"\${HOME}/home/train.py\"" "python3 \"\$HOME\"/home/tr*.py" "cd \"\$CODE\"; python3 train.py"; do
        test_prints old frozen sh -c "$script" || return 1
    done &&
    test_prints "$(lines old old)" frozen --env "BOTH=$PWD/train.py $PWD/train.py" sh -c "for f in \$BOTH; do python3 \$f; done" &&
    mkdir outputs && lines "cd outputs" "cd .." "cd outputs; cd \"\$OLDPWD\"" "python3 train.py" >moves.sh &&
    test_prints old eval "OLDPWD=\$PWD frozen sh moves.sh" &&
    test_prints outside frozen sh -c "cat ~/other" && test_prints "outside" frozen sh -c "CODE=~; cat \$CODE/other" &&
    test_refused "wrong file" lwj submit --snapshot --grid "file=~/home/train.py" python3 "{{file}}"
'

test_expect_success 'what cannot be redirected is refused' '
    export HOME="$PWD" && project "two words" && export CODE="$PWD" && before=$(snapshots) &&
    lines "# not \"$PWD\"" "echo \"two" "lines\"" "sh inner.sh" >outer.sh && echo "python3 \"\$CODE/train.py\"" >inner.sh &&
    for script in "python3 ~/two\\ words/train.py" "python3 \"../two words/train.py\"" "sh outer.sh" \
        "cd && cd ~ && python3 \"two words\"/train.py" "python3 \"\${CODE:-.}/train.py\""; do
        test_refused "would lead to your own folder" lwj submit --snapshot sh -c "$script" || return 1
    done &&
    test_prints "$before" snapshots && test_prints old frozen --env "CODE=$CODE" sh inner.sh &&
    ln -s "$PWD" ~/other-name && ln -s ~/other-name/train.py linked && test_prints old frozen python3 linked
'

test_expect_success 'an editable install is redirected, or refused' '
    project editable && mkdir -p src/listed lib/mapped lib/other &&
    echo "print(\"old\")" | tee src/listed/__init__.py lib/mapped/__init__.py >lib/other/__init__.py &&
    python3 -m venv --without-pip .venv && site=$(echo .venv/lib/*/site-packages) && mkdir "$site/p-1.dist-info" &&
    echo "Name: p" >"$site/p-1.dist-info/METADATA" && echo mapped >"$site/p-1.dist-info/top_level.txt" &&
    echo "{\"dir_info\": {\"editable\": true}}" >"$site/p-1.dist-info/direct_url.json" &&
    lines "$PWD/src" "import finder" >"$site/p.pth" && cat >"$site/finder.py" <<-END &&
	import importlib.util, sys
	FOLDERS = {"mapped": "$PWD/lib/mapped", "renamed": "$PWD/lib/other"}
	class Finder:
	    def find_spec(name, *_):
	        return name in FOLDERS and importlib.util.spec_from_file_location(name, FOLDERS[name] + "/__init__.py") or None
	sys.meta_path.append(Finder)
	END
    echo .venv >>.gitignore &&
    test_prints "$(lines old old)" frozen .venv/bin/python -c "import listed, mapped" &&
    test_refused "with -I" lwj submit --snapshot .venv/bin/python -u -I train.py &&
    test_refused "PYTHONPATH=[.].*add :" lwj submit --snapshot env PYTHONPATH=. .venv/bin/python train.py &&
    test_prints old frozen env PYTHONPATH=src:lib .venv/bin/python -c "import listed" &&
    (
        export HOME="$TEST_SCRATCH/elsewhere" && mkdir -p ~/.conda && mv .venv ~/env && echo ~/env >~/.conda/environments.txt &&
        echo "PATH=~/env/bin:\$PATH" >~/env/bin/activate && lines "#!$HOME/env/bin/python" "import listed" >~/env/bin/tool &&
        lines "#!/bin/sh" "shift 3; PATH=~/env/bin exec \"\$@\"" >~/conda && chmod +x ~/env/bin/tool ~/conda &&
        lines ". ~/env/bin/activate" "python -c \"import listed\"" >run.sh &&
        test_prints old frozen sh -c "~/env/bin/python -c \"import listed\"" && test_prints old frozen sh run.sh &&
        test_prints old frozen nice ~/env/bin/tool && test_prints old frozen ~/conda run -n env python -c "import listed" &&
        mv ~/env .venv
    ) &&
    echo renamed >>"$site/p-1.dist-info/top_level.txt" &&
    test_refused "would still import renamed" lwj submit --snapshot .venv/bin/python train.py
'

test_expect_success 'outside git, the small files are the code' '
    mkdir plain && cd plain && echo "echo old" >script && truncate -s 2M weights &&
    id=$(lwj submit --hold --snapshot sh script weights) && echo "echo new" >script && echo more >>weights &&
    lwj release "$id" && lwj wait "$id" && test_prints old lwj logs "$id" &&
    test -L "$(field "$id" snapshot)/weights" && test_prints "[\"weights\"]" kvs get "lwj.$id.changed-files"
'

test_expect_success 'too much code is refused, with its largest files' '
    project large && truncate -s 90M big.bin && truncate -s 20M less.bin &&
    test_refused "more than 100M.*big.bin. \(90M\), .less.bin.*gitignore" lwj submit --snapshot true
'

test_expect_success UNSHARE 'a worker that shares no folder gets the snapshot' '
    lwj invite invitation && mkdir -p far && lines "mount -t tmpfs none $LWJ_SNAPSHOT_DIR" "mount -t tmpfs none far" \
        "LWJ_SNAPSHOT_DIR=$PWD/own exec \"\$@\"" >apart && ON="unshare -m sh $PWD/apart" worker far --cores 2 &&
    lwj drain 0 && test_when_finished "lwj undrain 0" && project far/project && mkdir lib outputs &&
    echo "print(\"old\")" >lib/module.py && seq 400000 >numbers && : >empty &&
    ids=$(PYTHONPATH=$PWD/lib lwj submit --wait --snapshot --array 1-3 -O "log{{index}}" \
        sh -c "python3 $PWD/train.py && python3 -m module && cksum <numbers && mkdir -p outputs && pwd") &&
    test_prints "$(lines old old "$(cksum <numbers)")" head -3 log3 && test_grep "^$TEST_SCRATCH/own/.*/project$" log3 &&
    test_prints 1 eval "find ../../own -name .manifest | wc -l"
'

test_expect_success UNSHARE 'its next fetch removes the copies of purged snapshots, unless a job wrote in them' '
    ON="unshare -m sh $PWD/apart" worker further --cores 2 && lwj drain 0 && test_when_finished "lwj undrain 0" &&
    project far/next && copies() { find ../../own -name .manifest | wc -l; } && lwj purge "$ids" &&
    written=$(lwj submit --wait --snapshot touch result) && test_prints 1 copies &&
    lwj submit --wait --snapshot true && lwj purge "$written" && lwj submit --wait --snapshot true && test_prints 3 copies
'

test_done
