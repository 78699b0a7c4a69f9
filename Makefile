# Needs only make and one of micromamba, mamba or conda. The rest is installed into .env and node_modules.

ENV := $(CURDIR)/.env
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(MAMBA_EXE) $(CONDA_EXE))
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
export PATH := $(ENV)/bin:$(CURDIR)/node_modules/.bin:$(PATH)
export PYTHONDONTWRITEBYTECODE := 1
# Tests and benchmarks neither use nor add to what tuning has found on this machine.
export KILN_TUNING_STORE :=
# Some versions of make look a simple command up in their own PATH, unless the shell is not the default one.
SHELL := /usr/bin/env sh

CXX_FILES = $(shell find include src cli bench fuzz python/core tests tools web/wasm -name '*.cpp' -o -name '*.h')
HUB := web/tests/hub
FAMILY_SCRIPTS := $(addprefix tests/generate/,export_families.py export_genai.py export_optimum.py families.py checkpoint.py greedy.py)
PYTHON_SOURCES := bench fuzz python tools tests/tools tests/generate/smollm.py $(FAMILY_SCRIPTS) $(wildcard $(HUB)/*.py) $(filter-out %/test_random_graphs.py,$(wildcard tests/random_graphs/*.py))
SCRIPTS := web site bench eslint.config.js
FORMATTED := $(SCRIPTS) $(wildcard manual/*.json manual/*.yml manual/*.css)
CHROMIUM_FOUND := CHROMIUM=$$(tools/find_chromium) && export CHROMIUM
# Tests run each shader about once, so lavapipe's time goes to compiling. Narrow vectors save a third of that.
QUICK_LLVM := LD_PRELOAD="$(CURDIR)/build/quick_lavapipe.so"
QUICK_LAVAPIPE := $(QUICK_LLVM) GALLIVM_PERF=nopt LP_NATIVE_VECTOR_WIDTH=128
FIREFOX_FOUND := FIREFOX=$$(CONDA="$(CONDA)" tools/find_firefox) && export FIREFOX KILN_BROWSER=firefox $(QUICK_LAVAPIPE)
PREPARE_QUICK_HUB := PYTHONPATH=bench/workloads python $(HUB)/prepare.py build/hub --quick
CHECK_HUB := $(CHROMIUM_FOUND) && PYTHONPATH=bench:bench/workloads python $(HUB)/check.py build/hub
# A file's cases share a command.
PYTEST := $(QUICK_LAVAPIPE) pytest -q --numprocesses=$(JOBS) --maxprocesses=4 --dist=loadfile
NODE_TEST := node --test --test-concurrency=1
# All but those whose results no browser changes.
FIREFOX_TESTS = $(filter-out %/dot_products.test.js %/arithmetic.test.js %/ort_types.test.js,$(wildcard web/tests/*/*.test.js))
QUICK_WEB_TESTS := api/session api/generation chat/requests cpu/cpu files/cache ort/ort runtime/errors
CPU_WORKLOADS := minilm-q8 whisper-encoder-q8 whisper-decoder-q8 kokoro-q8 mobilenet-qdq llm-135m-q4
GPU_WORKLOAD_FOLDERS = $(filter-out $(CPU_WORKLOADS:%=build/workloads/%/),$(shell echo build/workloads/*/))
PREFIX ?= $(HOME)/.local
GZIP_BUDGET := 800000

.PHONY: demo build native web install check test test-native test-cpp test-python test-web test-hub test-hub-all \
        test-libraries test-libraries-all test-recipes \
        test-firefox test-from-git test-naga test-profiles chips chips-all quick-cpp quick-python quick-web \
        fuzz lint tidy format size bench workloads setup clean

demo: native
	python tools/demo_model.py build/demo
	build/native/kiln run build/demo/shader-720p.onnx --input time=build/demo/time.npy --output image=build/demo/shader.png

include release.mk

build: native web

native: build/native/build.ninja
	cmake --build --preset native --parallel $(JOBS) --target kiln_cli

web: build/wasm/build.ninja
	cmake --build --preset wasm --parallel $(JOBS)
	node web/bundle.js
	tsc --project web

install: native
	cmake --install build/native --prefix "$(PREFIX)"

# Most suites keep only one core busy, so two run at a time.
test:
	$(MAKE) --jobs=2 lint test-web test-python test-wheel test-firefox test-hub test-libraries test-cpp fuzz size tidy

# What a change usually needs.
check:
	$(MAKE) --jobs=2 lint quick-web quick-python quick-cpp

# Among the goals of one make, the browser's suites form one queue and the others a second. So the long ones start early,
# and neither Ninja nor a browser runs twice at once.
after = $(filter $(1),$(MAKECMDGOALS))
test-firefox: | $(call after,test-web)
test-hub: | $(call after,test-web test-firefox)
test-libraries: | $(call after,test-web test-firefox test-hub)
wheel: | $(call after,test-python)
quick-cpp: | $(call after,test-python quick-python test-wheel)
fuzz: | $(call after,test-cpp test-native)
tidy: | $(call after,test-cpp)

test-native: test-cpp test-python

quick-cpp quick-python test-python test-profiles test-wheel test-web test-firefox: build/quick_lavapipe.so

# Every process of a test loads it, so it brings no library along.
build/quick_lavapipe.so: tools/quick_lavapipe.cpp | setup
	mkdir -p $(@D)
	clang++ -O1 -shared -fPIC -nodefaultlibs $< -o $@ -ldl -lc

quick-cpp: native build/families
	cmake --build --preset native --parallel $(JOBS)
	$(QUICK_LAVAPIPE) build/native/kiln_tests --gtest_brief=1

test-cpp: quick-cpp
	cmake --build --preset native --parallel $(JOBS) --target kiln_tsan
	build/native/kiln_tsan --gtest_brief=1

quick-python: native build/families build/estimators/requirements.txt
	$(PYTEST) -m 'not (slow or from_git or naga)'

test-python: native build/families build/newest-onnx/requirements.txt build/estimators/requirements.txt
	$(PYTEST)
	PYTHONPATH=build/newest-onnx $(PYTEST) tests/newest_onnx/*.py

# The operator cases and random graphs that `make test` runs on the adapter's own profile, on each of the others.
PROFILES ?= nvidia apple intel amd adreno mali swiftshader portable
test-profiles: native build/newest-onnx/requirements.txt build/estimators/requirements.txt
	set -e; for profile in $(PROFILES); do echo $$profile; export KILN_DEVICE_PROFILE=$$profile; \
	  $(PYTEST) tests/onnx/ops tests/backend/wgsl tests/random_graphs -k 'gpu or both_agree'; \
	  PYTHONPATH=build/newest-onnx $(PYTEST) tests/newest_onnx/*.py -k gpu; done

# Beside the environment's ONNX, whose stored test data the newest releases lack.
build/newest-onnx/requirements.txt: tests/newest_onnx/requirements.txt
# scikit-learn, LightGBM, XGBoost and their converters.
build/estimators/requirements.txt: tests/onnx/ops/ml/requirements.txt
build/newest-onnx/requirements.txt build/estimators/requirements.txt: | setup
	pip install --quiet --no-deps --upgrade --target $(@D) --requirement $<
	cp $< $@

# Models for the tests of generation. Each folder is made whole or not at all.
build/smollm2: tests/generate/smollm.py | setup
	rm -rf $@ $@.partial
	python $< $@.partial
	mv $@.partial $@

build/families: $(FAMILY_SCRIPTS) build/family-exporter/requirements.txt
	rm -rf $@ $@.partial
	build/family-exporter/bin/python tests/generate/export_families.py $@.partial
	mv $@.partial $@

build/family-exporter/requirements.txt: $(addprefix tests/generate/,requirements.txt requirements-optimum.txt environment.yml)
	rm -rf $(@D)
	MAMBA_ALWAYS_YES=true CONDA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix "$(CURDIR)/$(@D)" --file $(word 3,$^)
	$(@D)/bin/pip install --quiet --no-compile --requirement $<
	$(@D)/bin/pip install --quiet --no-compile --no-deps --target $(@D)/optimum --requirement $(word 2,$^)
	cp $< $@

quick-web: web
	$(CHROMIUM_FOUND) && $(NODE_TEST) $(QUICK_WEB_TESTS:%=web/tests/%.test.js)

test-web: native packages manual build/smollm2 $(HUB)/node_modules/package-lock.json
	$(CHROMIUM_FOUND) && $(QUICK_LLVM) $(NODE_TEST) 'web/tests/*/*.test.js'

# In one process, since Firefox is slow to start.
test-firefox: native packages manual $(HUB)/node_modules/package-lock.json
	$(FIREFOX_FOUND) && $(NODE_TEST) --test-isolation=none $(FIREFOX_TESTS)

fuzz: native build/newest-onnx/requirements.txt
	cmake --build --preset native --parallel $(JOBS) --target fuzz_model fuzz_npy
	PYTHONPATH=build/newest-onnx python fuzz/run.py $(FUZZ)

test-hub: web $(HUB)/node_modules/package-lock.json
	$(PREPARE_QUICK_HUB)
	$(CHECK_HUB) --quick

# make test-hub-all CASES="t5 whisper" runs a subset.
test-hub-all: web $(HUB)/node_modules/package-lock.json build/hub-exporter/requirements.txt
	PYTHONPATH=bench/workloads build/hub-exporter/bin/python $(HUB)/prepare.py build/hub
	$(CHECK_HUB) $(CASES) --page docs/reference/known-models.md

# make test-libraries-all LIBRARIES="vad kokoro" runs a subset.
test-libraries test-libraries-all: packages
	$(PREPARE_QUICK_HUB)
	$(CHROMIUM_FOUND) && node web/tests/libraries/check.js $(if $(filter %-all,$@),$(LIBRARIES),--quick)

# Installs Next.js, pnpm, Yarn and others beside the packed packages.
test-recipes: packages $(HUB)/node_modules/package-lock.json
	$(PREPARE_QUICK_HUB)
	$(CHROMIUM_FOUND) && node --test web/tests/package/recipes.js

# Builds the last commit three times more, as FetchContent, pip and npm do from a git URL.
test-from-git: packages
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) pytest -q -m from_git
	$(CHROMIUM_FOUND) && KILN_PACKAGE=git+file://$(CURDIR)#$$(git rev-parse HEAD) node --test web/tests/package/package.test.js

# Covers the workloads too, once `make bench` has exported them. Installing Naga needs cargo.
test-naga: native build/naga/bin/naga
	pytest -q --numprocesses=$(JOBS) --maxprocesses=4 -m naga tests/backend/wgsl/test_naga.py

build/naga/bin/naga:
	CARGO_PROFILE_DEV_DEBUG=false cargo install --locked --debug --jobs $(JOBS) --root build/naga naga-cli@27.0.0

# Compiles the heaviest kernels for the GPUs of laptops and phones; chips-all adds every pipeline of the GPU's workloads.
chips chips-all: native build/mesa/install
	cmake --build --preset native --parallel $(JOBS) --target chip_shaders
	PYTHONPATH=bench python -m chips.table build/mesa $(if $(filter chips-all,$@),$(GPU_WORKLOAD_FOLDERS))

chips-all: workloads

build/mesa/install: bench/chips/install
	rm -rf $(@D)
	CONDA="$(CONDA)" $< $(@D)
	cp $< $@

%/node_modules/package-lock.json: %/package-lock.json | setup
	npm ci --ignore-scripts --prefix $*
	cp $< $@

size: web
	@bytes=$$(for file in $(addprefix web/dist/,index.js ort.js kiln-array-worker.js kiln.wasm); do gzip -9 < $$file; done | wc -c); \
	echo "the CPU back end adds $$(cat web/dist/kiln-cpu-fma.wasm web/dist/kiln-cpu-worker.js | gzip -9 | wc -c) bytes gzipped where it is used"; \
	echo "the GPU path is $$bytes bytes gzipped, of $(GZIP_BUDGET) allowed"; test $$bytes -le $(GZIP_BUDGET)

lint: setup build/manual-tools/requirements.txt
	@clang-format --dry-run --Werror $(CXX_FILES)
	prettier --check --log-level warn $(FORMATTED)
	eslint $(SCRIPTS)
	tsc --project web --noEmit --emitDeclarationOnly false
	ruff format --check --quiet
	ruff check --quiet
	mypy $(PYTHON_SOURCES)
	mypy --python-executable $(MANUAL_PYTHON) manual
	python tools/check_layers.py

tidy: build/native/build.ninja
	python tools/tidy.py --jobs $(JOBS) $(filter %.cpp,$(CXX_FILES))

format: setup
	@clang-format -i $(CXX_FILES)
	prettier --write --log-level warn $(FORMATTED)
	ruff check --quiet --select I --fix
	ruff format --quiet

# make bench WORKLOADS="shader-720p face-detector" runs a subset.
# make bench DEVICE=cpu prints the CPU back end's tables, in Chromium and natively.
ifeq ($(DEVICE),cpu)
WORKLOADS ?= shader-720p face-detector depthwise-layout matting-720p-f16 distilbert-384 whisper-decoder $(CPU_WORKLOADS)
bench: native web workloads
	$(CHROMIUM_FOUND) && PYTHONPATH=bench python -m compare.cpu $(WORKLOADS)
	PYTHONPATH=bench python -m compare.cpu --native $(WORKLOADS)
else
bench: web workloads
	$(CHROMIUM_FOUND) && PYTHONPATH=bench python -m compare.web $(WORKLOADS)
endif

workloads: build/exporter/requirements.txt
	build/exporter/bin/python bench/workloads/export.py build/workloads $(WORKLOADS)

# An environment each, since Optimum needs an older transformers than the workloads do.
build/exporter/requirements.txt: bench/workloads/requirements.txt
build/hub-exporter/requirements.txt: $(HUB)/requirements.txt
build/manual-tools/requirements.txt: manual/requirements.txt
build/exporter/requirements.txt build/hub-exporter/requirements.txt build/manual-tools/requirements.txt: | setup
	python -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	cp $< $@

build/%/build.ninja: CMakePresets.json | setup
	cmake --preset $*

# Each installation keeps a copy of the file it was made from. One that is a link belongs to another checkout.
up_to_date = test -L $(1) || cmp -s $(2) $(1)/$(2)
setup:
	@$(call up_to_date,.env,environment.yml) || { \
	  test -n "$(CONDA)" || { echo "Kiln's build needs micromamba, mamba or conda on PATH." >&2; exit 1; }; \
	  if test -d .env/conda-meta; then verb=update; else verb=create; fi; \
	  MAMBA_ALWAYS_YES=true CONDA_ALWAYS_YES=true "$(CONDA)" env $$verb --prefix "$(ENV)" --file environment.yml && \
	  cp environment.yml .env/; }
	@$(call up_to_date,node_modules,package-lock.json) || { npm ci --ignore-scripts && cp package-lock.json node_modules/; }

clean:
	rm -rf build/native build/wasm build/wheel build/demo build/manual build/site build/kiln-onnxruntime dist web/dist
