"""From a request to recorded jobs: defaults, evaluators and checks."""
