#!/bin/sh
test_description='the scripts in slurm/ print the same under lwj slurm as on a real Slurm'
. "$(dirname "$0")/harness.sh"
. "$TEST_DIR/engines/common.sh"

test_have_prereq SLURM || skip_engine 'needs root and Slurm'
engine_up slurm-up SLURM_UP_PORT
test_under_lwj --size 2 --cores 8 --mem 8G --gpus 4

# compare NAME LINES: the number of lines keeps two runs that both fail from agreeing.
compare() {
    mkdir "$1.real" "$1.front" || return 1
    (cd "$1.real" && env -u FLUX_URI "$TEST_DIR/slurm/$1.sh" >printed) &
    (cd "$1.front" && lwj slurm "$TEST_DIR/slurm/$1.sh" >printed)
    local status=$?
    wait $! && test_equal 0 "$status" && test_cmp "$1.real/printed" "$1.front/printed" &&
        test_line_count "$2" "$1.real/printed"
}

test_expect_success 'variables' 'compare variables 20'
test_expect_success 'files' 'compare files 36'
test_expect_success 'exit codes' 'compare exit-codes 37'
test_expect_success 'steps' 'compare steps 16'
test_expect_success 'signals' 'compare signals 13'
test_expect_success 'warnings' 'compare warnings 5'
test_expect_success 'queries' 'compare queries 49'
test_expect_success 'waiting' 'compare waiting 8'

test_expect_success '--on slurm reaches the real Slurm from under the front, and from inside its jobs' '
    test_prints test lwj slurm wreckrun --on slurm printenv SLURM_CLUSTER_NAME &&
    lwj slurm sbatch --wait -o nested.out --wrap "lwj start --on slurm printenv SLURM_CLUSTER_NAME" &&
    test_prints test cat nested.out
'

test_expect_success 'a job of the front cannot give its id to the real Slurm' '
    real=$(command -v scancel) &&
    test_must_fail lwj slurm sbatch --wait -o real.out --wrap "$real \$SLURM_JOB_ID" &&
    test_grep "^scancel: fatal" real.out
'

test_expect_success 'inside a real allocation, the front runs its jobs in the instance there' '
    cat >inner.sh <<-\END &&
	#!/bin/sh
	#SBATCH -n 2 -o inner.out
	srun printenv SLURM_CLUSTER_NAME SLURM_JOB_ID
	END
    lwj start --on slurm --cores 2 lwj slurm sbatch --wait inner.sh >out &&
    test_prints "Submitted batch job 1" cat out &&
    test_prints "1 1 lwj lwj" eval "sort inner.out | xargs"
'

test_done
