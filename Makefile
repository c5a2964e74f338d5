VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
# pip compiles nothing. Python keeps the bytecode of the modules that are used, which are a small part of PyTorch's.
unexport PYTHONDONTWRITEBYTECODE
INSTALL := $(BIN)/pip install --quiet --quiet --no-compile --constraint constraints.txt --editable
# The folder with the public test data: the folding corpus and the classification tables.
DATA ?= ../shared/data

.PHONY: venv demo test lint gpu af2-best foldtoken quick corpus corpus-audit

venv: .venv/python-$(VERSION)

demo: .venv/installed
	$(BIN)/foldlab demo $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: .venv/installed-dev
	$(BIN)/python -c "import sys, torch; sys.exit(None if torch.cuda.is_available() else 'PyTorch sees no GPU.')"
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/training_speed.py --device cuda
	$(BIN)/python benchmarks/training_speed.py --device cuda --recipe quick-large

af2-best: corpus
	$(BIN)/foldlab train corpus/benchmark --recipe af2-best --track limited --out corpus/af2-best $(ARGS)

foldtoken: .venv/installed
	$(BIN)/foldlab tokens train $(DATA)/backbones/chains-train.jsonl.xz $(DATA)/backbones/complexes-train.jsonl.xz \
		--profile compact --out corpus/foldtoken $(ARGS)

quick: corpus
	$(BIN)/foldlab train corpus/benchmark --recipe src/foldlab/folding/trained/quick-1.yaml --track unlimited \
		--out corpus/quick $(ARGS)

corpus: corpus/benchmark/benchmark.json

corpus-audit: corpus .venv/installed-dev
	$(BIN)/foldlab audit corpus/benchmark --private corpus/private --model facebook/esm2_t12_35M_UR50D --out corpus/audit.html $(ARGS)

corpus/unpacked:
	mkdir -p corpus
	for name in chains-structures chains-alignments classifications; do tar xf "$(DATA)/$$name.tar.xz" -C corpus || exit 1; done
	touch $@

corpus/dataset/dataset.json: corpus/unpacked | .venv/installed
	$(BIN)/foldlab data build corpus/chains --out corpus/dataset

corpus/benchmark/benchmark.json: corpus/dataset/dataset.json
	$(BIN)/foldlab split corpus/dataset --out corpus/benchmark --private corpus/private \
		--val 200 --hidden 200 --spare 0 --salt-file src/foldlab/demo/example_salt.txt \
		$$(for table in corpus/classifications/*; do echo --classification $$table; done)

# The stamp's name has the version, so an environment of another Python is made again.
.venv/python-$(VERSION):
	@$(PYTHON) -c "import sys; sys.exit('%d.%d' % sys.version_info[:2] != '$(VERSION)')" 2>/dev/null || { \
		echo "foldlab needs Python $(VERSION), and '$(PYTHON)' is not that. Get it with 'uv python install $(VERSION)'," \
			"with 'pyenv install $(VERSION)' or from python.org. If you have it, run: make PYTHON=/path/to/it" >&2; exit 1; }
	@command -v $(firstword $(CXX)) >/dev/null || { \
		echo "Installing pyopal needs a C++ compiler, and there is no '$(CXX)'." \
			"On Debian or Ubuntu, run 'apt-get install g++'; on macOS, 'xcode-select --install'." >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	@touch $@

.venv/installed: pyproject.toml constraints.txt .venv/python-$(VERSION)
	@echo "Installing foldlab and its libraries into .venv, which takes a few minutes."
	@$(INSTALL) .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt .venv/python-$(VERSION)
	$(INSTALL) ".[dev]"
	@touch $@ .venv/installed
