#   make lint    checks the types of the package, and of the example that uses it
#   make test    installs the package with pip, and tests it against a model of /dev/xpmem
# Both need the pinned tools on PATH (scripts/env.sh).

OUT ?= ../../../build/python
out := $(abspath $(OUT))
# mypy's environment also has NumPy and Pillow.
python = $(dir $(realpath $(shell command -v mypy)))python

.PHONY: lint test
lint:
	mypy --strict --cache-dir $(out)/mypy xemem ../../../examples/in-situ/analytics.py

test:
	$(MAKE) -C ../library OUT=$(out) $(out)/libxpmem.so.0 $(out)/model/libxpmem.so.0
	$(python) -m venv --clear --system-site-packages --without-pip $(out)/venv
	$(out)/venv/bin/python -m pip install --quiet .
	cd tests && LD_LIBRARY_PATH=$(out)/model REAL_LIBRARY_FOLDER=$(out) \
		$(out)/venv/bin/python -B -m unittest test_on_host
