site_name: lwj
site_description: Run and queue jobs that need cores, memory and GPUs, without root
site_dir: build/site
strict: true
exclude_docs: tools/
hooks: [docs/tools/site_hooks.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false  # It would be fetched from another host.
  navigation_depth: 3

markdown_extensions:
  - toc:
      permalink: true
      # The same anchors as on GitHub, so that one link serves the site and the plain files.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Start:
      - index.md
      - start/tutorial.md
      - start/concepts.md
      - start/cheat-sheet.md
  - Guides:
      - guides/running.md
      - guides/sweeps.md
      - guides/failures.md
      - guides/workflows.md
      - guides/watching.md
      - guides/gpus.md
      - guides/shared-box.md
      - guides/pytorch.md
      - guides/checkpoints.md
      - guides/mpi.md
      - guides/workers.md
      - guides/slurm.md
      - guides/sbatch.md
      - guides/kubernetes.md
      - guides/cron.md
      - guides/python.md
      - guides/adapters.md
      - guides/remote.md
  - Operating:
      - operating/instances.md
      - operating/settings.md
      - operating/backup-and-upgrade.md
      - operating/security.md
      - operating/troubleshooting.md
  - Reference:
      - reference/commands.md
      - reference/fields.md
      - reference/settings.md
      - reference/jobs.md
      - reference/sweeps.md
      - reference/input-and-output.md
      - reference/tasks.md
      - reference/scheduling.md
      - reference/cron-jobs.md
      - reference/watching.md
      - reference/web.md
      - reference/gpus.md
      - reference/sharing.md
      - reference/usage.md
      - reference/mpi.md
      - reference/instances.md
      - reference/workers.md
      - reference/sources.md
      - reference/engines.md
      - reference/slurm-commands.md
      - reference/durability.md
      - reference/storage.md
      - reference/python.md
      - reference/executor.md
      - reference/kvs.md
      - reference/rest-api.md
      - reference/lua.md
      - reference/evaluators.md
      - reference/limits.md
      - reference/performance.md
      - reference/testing.md
  - Migrating:
      - migrating/wreck.md
      - migrating/chronos.md
      - From an earlier lwj: CHANGELOG.md
  - Internals:
      - architecture.md
      - contributing.md
