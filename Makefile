PYTHON ?= python3
VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' pyproject.toml)
IMAGE ?= capacity-buffer-operator:$(VERSION)
ENGINE ?= $(shell docker info >/dev/null 2>&1 && echo docker || echo buildah)
BIN := .venv/bin
LOCAL_BASE := localhost/capacitybuffer-base

.PHONY: demo unit test slices lint differential soundness tenants soak autoscalers bench image image-test e2e time-to-start constraints generate

demo: .venv/.sandbox
	@$(BIN)/capacitybuffer sandbox --once

unit: .venv/.dev
	$(BIN)/pytest tests/unit -m "not thorough" --numprocesses=auto --dist=worksteal $(ARGS)

# One worker runs all tests that need a control plane, and the other runs the rest meanwhile.
test: .venv/.dev
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup -m "not slice" $(ARGS)

# A few seeds of each of the long runs below, and the benchmarks at a tiny size.
slices: .venv/.dev
	$(BIN)/pytest tests/integration tests/standalone -m slice $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# On the oldest Kubernetes that is supported: make differential KUBERNETES=1.30 SEEDS=0-299
differential: .venv/.dev
	$(if $(KUBERNETES),CAPACITYBUFFER_KUBERNETES=$(KUBERNETES)) DIFFERENTIAL_SEEDS=$(or $(SEEDS),0-2999) \
		$(BIN)/pytest -s tests/integration/test_differential.py

soundness: .venv/.dev
	SOUNDNESS_SEEDS=$(or $(SOUNDNESS_SEEDS),0-299) $(BIN)/pytest tests/integration/test_soundness.py $(ARGS)

tenants: .venv/.dev
	TENANT_SEEDS=$(or $(SEEDS),0-299) $(BIN)/pytest tests/integration/test_random_tenants.py $(ARGS)

soak: .venv/.dev
	SOAK_FAULTS=$(or $(FAULTS),200) SOAK_SEED=$(or $(SEED),0) $(BIN)/pytest -s tests/integration/soak

# Needs CLUSTER_AUTOSCALER, KARPENTER and KARPENTER_CRDS: see tests/autoscalers/programs.py.
autoscalers: .venv/.dev
	$(BIN)/pytest tests/autoscalers $(ARGS)

bench: .venv/.plot
	@mkdir -p build
	$(BIN)/python -m benchmarks --plot build/growth.png $(ARGS)

image:
ifeq ($(ENGINE),docker)
	docker build --tag $(IMAGE) $(if $(BASE_IMAGE),--build-arg BASE_IMAGE=$(BASE_IMAGE)) .
else
	$(if $(BASE_IMAGE),,scripts/base-image $(LOCAL_BASE))
	scripts/buildah build --tag $(IMAGE) --build-arg BASE_IMAGE=$(or $(BASE_IMAGE),$(LOCAL_BASE) --pull-never) .
endif

image-test: image .venv/.dev
	ENGINE=$(ENGINE) IMAGE=$(IMAGE) $(BIN)/pytest tests/image

# On kind where there is Docker, and otherwise on kubelets in namespaces of their own, which needs root.
e2e: image .venv/.dev
	ENGINE=$(ENGINE) IMAGE=$(IMAGE) $(BIN)/pytest tests/e2e --timeout=900 $(ARGS)

# The measuring half of `make bench ARGS='--only start'`.
time-to-start: image .venv/.dev
	ENGINE=$(ENGINE) IMAGE=$(IMAGE) $(BIN)/python -m tests.e2e.time_to_start $(or $(FIGURES),/dev/stdout) $(or $(ROUNDS),5)

generate: .venv/.dev
	$(BIN)/python scripts/regenerate.py

constraints: .venv/.dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet --output-file constraints.txt

.venv/.%: pyproject.toml constraints.txt
	@echo "Installing into .venv" >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable ".[sandbox,$*]"
	@touch $@
