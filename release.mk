# What a release is made of, in dist/. All of it has the version in package.json.

VERSION = $(shell node -p 'require("./package.json").version')
# The wheel is for this Python's version, or from 3.12 on for all.
PYTHON ?= python
MANUAL_PYTHON := build/manual-tools/bin/python
PORT ?= 8000

.PHONY: release packages wheel manual site site-files test-wheel

release: packages wheel site-files build/python3.12
	$(MAKE) wheel PYTHON=build/python3.12/bin/python
	tar --create --gzip --file dist/kiln-site-$(VERSION).tar.gz --directory build site

packages: web
	node web/companion/build.js
	mkdir -p dist
	npm pack --silent --ignore-scripts --pack-destination dist . ./build/kiln-onnxruntime

# auditwheel holds it to manylinux's rules, and gives it that tag.
wheel: native
	rm -f build/wheel/*.whl
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir build/wheel .
	auditwheel repair --plat manylinux_2_34_$$(uname -m) --wheel-dir dist build/wheel/*.whl

build/python3.12: | setup
	MAMBA_ALWAYS_YES=true CONDA_ALWAYS_YES=true "$(CONDA)" create --quiet --prefix "$(CURDIR)/$@" --override-channels \
	  --channel conda-forge python=3.12 pip

# In a new environment outside the checkout.
test-wheel: wheel build/families
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && $(PYTHON) -m venv "$$folder" && \
	"$$folder/bin/pip" install --quiet --no-compile --requirement tests/python/requirements.txt \
	  dist/$$(basename build/wheel/*.whl | sed 's/-linux_/-manylinux_2_34_/') && \
	$(QUICK_LAVAPIPE) "$$folder/bin/pytest" -q tests/python

manual: manual/node_modules/package-lock.json build/manual-tools/requirements.txt
	rm -rf build/manual
	$(MANUAL_PYTHON) manual/build.py build/manual

site-files: web manual $(HUB)/node_modules/package-lock.json
	rm -rf build/site
	python tools/build_site.py build/site
	cp -R build/manual build/site/

site: site-files
	python -m http.server --bind 127.0.0.1 --directory build/site $(PORT)
