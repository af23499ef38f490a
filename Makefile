# Each target installs what it needs: into the active virtual environment if there is one, else into .venv.
PYTHON ?= python3
VENV := $(or $(VIRTUAL_ENV),$(CURDIR)/.venv)
export PATH := $(VENV)/bin:$(PATH)

# Two workers for each core, because a test often waits for a timer or an engine.
PYTEST_FLAGS ?= -n $$((2 * $$(nproc))) --maxprocesses 8 --dist loadfile --no-loadscope-reorder
# These depend most on how Python was built: spawning, signals, terminals, TLS, SQLite and Lua.
QUICK_TESTS = t/t0012-python-environment.t t/t2000-wreckrun.t t/t2200-shell-launch.t t/t4002-hosts.t t/t5003-wreck.t \
	$(patsubst %,t/unit/test_%.py,api pty spawning startup store)
SHELL_SCRIPTS = .ci/run $(wildcard bindings/http/*.sh) $(wildcard t/*.sh t/chaos/*.sh t/mpi/*.sh t/engines/*-up t/engines/*.sh examples/*.sh) $(shell grep -l '^.!/bin/.*sh' t/bin/*)

# $(call install,PROGRAM,REQUIREMENT), unless PROGRAM is there and pyproject.toml has not changed since.
install = test "$(VENV)/bin/$1" -nt pyproject.toml || { \
	{ test -e "$(VENV)/bin/python" || $(PYTHON) -m venv "$(VENV)"; } && \
	"$(VENV)/bin/python" -m pip install --quiet --disable-pip-version-check --editable '$2' && \
	touch "$(VENV)/bin/$1"; }

.PHONY: demo check check-quick check-torch check-adapters check-slurm-tools chaos simulate lint docs site bench bench-full product tools bench-wheel

demo: product
	env -u FLUX_URI -u CUDA_VISIBLE_DEVICES -u ROCR_VISIBLE_DEVICES lwj start --fake-gpus 8 sh examples/demo.sh

check: tools
	"$(VENV)/bin/pytest" $(PYTEST_FLAGS)

check-quick: tools
	"$(VENV)/bin/pytest" $(PYTEST_FLAGS) $(QUICK_TESTS)

check-torch: product
	"$(VENV)/bin/python" -c 'import torch' || "$(VENV)/bin/python" -m pip install --quiet torch==2.13.0
	"$(VENV)/bin/python" -c 'import lightning' || "$(VENV)/bin/python" -m pip install --quiet lightning==2.6.6
	t/torch.sh
	t/torch-resume.sh

check-adapters: tools
	"$(VENV)/bin/python" -c 'import sklearn' || "$(VENV)/bin/python" -m pip install --quiet scikit-learn
	TEST_TIMEOUT=900 t/adapters.sh

check-slurm-tools: product
	"$(VENV)/bin/python" -m pip install --quiet submitit==1.5.4 dask-jobqueue==0.9.0 snakemake==9.27.2 snakemake-executor-plugin-slurm==2.8.0
	TEST_TIMEOUT=900 t/slurm-tools.sh

chaos: product
	CHAOS_KILLS=$(or $(KILLS),200) CHAOS_SEED=$(or $(SEED),1) TEST_TIMEOUT=3600 t/t7003-chaos.t -v

simulate: product
	PYTHONPATH=t "$(VENV)/bin/python" -m simulation $(or $(SEED),0) $(or $(SEEDS),10000)

# The test files are checked without what they load: reading the harness again for each would take a minute.
lint: tools
	env ruff check
	env ruff format --check
	env mypy
	env lint-imports
	env shellcheck --external-sources $(SHELL_SCRIPTS)
	env shellcheck --exclude SC1091 t/*.t t/slurm/*.sh

docs: product
	"$(VENV)/bin/python" docs/tools/reference.py docs/reference

site:
	@$(call install,mkdocs,.[docs])
	env mkdocs build

bench: bench-wheel
	build/bench/bin/python bench/run.py $(BENCH_FLAGS)

# Unless BENCH_FLAGS says what to do, this rewrites the figures in the README and the manual.
bench-full: bench-wheel
	-build/bench/bin/pip install --quiet --disable-pip-version-check --only-binary :all: hyperqueue==0.27.0
	-build/bench/bin/pip install --quiet --disable-pip-version-check --only-binary :all: ray distributed
	build/bench/bin/python bench/run.py --full $(or $(BENCH_FLAGS),--publish)

product:
	@$(call install,lwj,.)

tools:
	@$(call install,pytest,.[dev])

# Figures come from a real install: an editable one starts more slowly.
bench-wheel:
	test -e build/bench/bin/pip || $(PYTHON) -m venv build/bench
	build/bench/bin/pip install --quiet --disable-pip-version-check '.[executor,http]' numpy playwright
