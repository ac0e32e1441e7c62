# make demo         set up, and open the dashboard on a simulated cluster
# make test         set up, and run the tests; ARGS="tests/test_lab.py -x" goes to pytest
# make test-24.11   the same on a newer Slurm (root only); also test-26.05
# make lint         check style, types and imports
# make docs         write screenshots/ and docs/keys.md anew
# make bench        time the product on labs of its own (root only, about 45 minutes); PYTHONS="A B" names the Pythons

VENV ?= .venv
EXTRAS ?= dev
# Lab tests mostly wait for Slurm, so more workers than cores pay off. A selection in ARGS runs without workers.
ARGS ?= -n 6
# The system's Python first: the lab's users cannot run one that lies in root's home.
PYTHON ?= $(shell for python in /usr/bin/python3 python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c 'import ensurepip, tomllib' 2>/dev/null && echo $$python && break; done)

# The name holds all that an installation depends on, so that it is redone only when one of them changes.
installed = $(VENV)/.installed-$(firstword $(shell echo "$(CURDIR) $(1)" | cat - pyproject.toml | cksum))
define install
	@test -n "$(PYTHON)" || { echo "Python 3.11 or later, with venv, is needed: make PYTHON=/path/to/python" >&2; exit 1; }
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '$(1)'
	@rm -f $(VENV)/.installed-* && touch $(call installed,$(1))
endef

.PHONY: demo test test-24.11 test-26.05 lint docs bench setup

demo: $(call installed,.)
	$(VENV)/bin/slurmtui --demo

test: setup
	$(VENV)/bin/pytest $(ARGS)

# This /opt is the newer Debian's own, not the host's.
test-24.11 test-26.05: test-%:
	tests/lab/with-slurm $* make test VENV=/opt/venv PYTHON=/usr/bin/python3

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

docs: setup
	$(VENV)/bin/python screenshots/make.py
	$(VENV)/bin/python -m tests.test_project

# On 24.11, since one of the peers cannot read 22.05.
bench:
	tests/lab/with-slurm 24.11 sh -c 'make setup VENV=/opt/venv PYTHON=/usr/bin/python3 && /opt/venv/bin/python -m benchmarks $(PYTHONS)'

setup: $(call installed,.[$(EXTRAS)])

$(call installed,.):
	$(call install,.)

$(call installed,.[$(EXTRAS)]):
	$(call install,.[$(EXTRAS)])
