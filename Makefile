LAB_TOOLS ?= /var/tmp/lab-tools
# scripts/setup puts Rust here when the machine has none, or one that is too old.
export PATH := $(LAB_TOOLS)/rust/bin:$(PATH)
export ONLY DIR

SHELL_FILES := .ci/run lab/lab $(wildcard lab/lib/*.sh lab/clients/*.sh lab/images/*.sh lab/images/extra/*.sh scripts/* crates/agent/src/postgres/*/*.sh)

.PHONY: help demo build test soak e2e bench installation oldest-kubernetes image cgroup-v2 corpus lint integrations setup
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile

demo: setup ## Start a local cluster with Holdfast and the examples, and show a failover
	@scripts/demo

build: ## Build static binaries (PROFILE=release for optimized ones)
	@scripts/build

test: setup integrations ## Run the unit, simulation, API and golden tests, and a fault run for each engine
	scripts/cargo-static test --no-fail-fast
	HOLDFAST_TEST_KUBECTL=$(LAB_TOOLS)/cluster/bin/kubectl scripts/cargo-static test --bin holdfast -- --ignored
	lab/lab install postgres mongodb
	HOLDFAST_TEST_POSTGRES=$(LAB_TOOLS)/postgres HOLDFAST_TEST_MONGODB=$(LAB_TOOLS)/mongodb \
		scripts/cargo-static test --bin holdfast-agent -- --ignored --skip aerospike::
	scripts/aerospike-agent-test
	scripts/lab-test api --skip disturbances:: --skip nonsense::
	scripts/lab-test golden
	scripts/lab-test faults --exact matrix::default_mode::partition
	scripts/lab-test mongodb --exact nodes::partition
	scripts/lab-test aerospike stand_in::scaling real::scaling

soak: export HOLDFAST_SOAK_STEPS = $(or $(STEPS),1000000)
soak: ## Run each simulation for a million steps (or STEPS), and the fuzz and property tests for longer
	scripts/cargo-static test --no-fail-fast --test rollout_simulation -- --quiet --nocapture
	scripts/cargo-static test --no-fail-fast --lib --bins -- --quiet --nocapture simulation fuzz nonsense

e2e: setup ## Run the long scenarios (ONLY=name picks a suite or some tests)
	scripts/lab-test api,golden,features,images,changes,faults,slots,standby,applications,upgrades,platforms,older,mongodb,shards,clusters,aerospike,backups,release $$ONLY

bench: setup ## Run the benchmarks, and fail on a missed target (ONLY=name picks some)
	lab/lab install patroni s3 pgbackrest postgres
	PROFILE=$${PROFILE:-release} JOBS=1 scripts/lab-test bench,fleet $$ONLY --nocapture

installation: setup ## Install the last commit outside the checkout, and run the examples with it
	scripts/test-installation

oldest-kubernetes: setup ## Run the API and feature suites on Kubernetes 1.31 (ONLY=name picks a suite or some tests)
	LAB_KUBERNETES=1.31 scripts/lab-test api,features,older $$ONLY

image: setup ## Build the Dockerfile with buildah, and run a database with the result
	scripts/test-image

cgroup-v2: setup ## Start the lab in a virtual machine with cgroup v2, and run a database there
	scripts/test-cgroup-v2

corpus: ## Check a folder of manifests (DIR=folder)
	@test -d "$$DIR" || { echo "'$$DIR' is not a folder. Usage: make corpus DIR=folder" >&2; exit 2; }
	@scripts/setup cluster >/dev/null
	@scripts/corpus "$$DIR"

lint: ## Run the formatters' checks and the linters
	@scripts/setup cluster lint integrations >/dev/null
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	shellcheck --external-sources $(SHELL_FILES)
	$(LAB_TOOLS)/lint/bin/ruff check --quiet lab integrations tools
	$(LAB_TOOLS)/lint/bin/ruff format --check --quiet --line-length 120 lab integrations tools
	$(LAB_TOOLS)/lint/bin/mypy --strict lab integrations tools
	$(LAB_TOOLS)/cluster/bin/helm lint --strict --quiet charts/holdfast
	$(LAB_TOOLS)/integrations/bin/actionlint .github/workflows/*.yaml

integrations: ## Test the alert rules, the dashboard and the health checks for Argo CD
	@scripts/setup cluster integrations >/dev/null
	PATH=$(LAB_TOOLS)/integrations/bin:$(LAB_TOOLS)/promtool/usr/bin:$(LAB_TOOLS)/cluster/bin:$$PATH \
		python -B -m unittest discover --start-directory integrations/tests

setup:
	@scripts/setup
