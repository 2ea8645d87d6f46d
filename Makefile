PYTHON ?= python3
BIN := .venv/bin

NATIVE := tfgraph/native/src
NATIVE_FILES := $(wildcard $(NATIVE)/*.cc $(NATIVE)/*.h)
CPP_FILES := $(NATIVE_FILES) $(wildcard fuzz/*.cc fuzz/*.h)
CPP_HEADERS := $(filter %.h,$(CPP_FILES))
CPP_FLAGS := -std=c++17 -I$(NATIVE)
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

.PHONY: demo test lint lint-cpp fuzz fuzz-framing fuzz-parser fuzz-ops bench docs kernel-table

demo: .venv/tensorboard.installed
	$(BIN)/tfgraph demo --logdir logs/demo-$(shell date +%Y%m%d-%H%M%S)

test: .venv/dev.installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench.installed
	TF_CPP_MIN_LOG_LEVEL=2 $(BIN)/python -m benchmarks $(ARGS)

# Into build/site. It finds ruff on the path, to lay out the signatures.
docs: .venv/docs.installed
	PATH="$(BIN):$$PATH" mkdocs build

# For a TensorFlow that was built without GPU kernels. Run it when the newest supported release changes.
kernel-table: .venv/dev.installed
	$(BIN)/python -c 'from tfgraph.graph import gpu_kernels as k; k.TABLE.write_text(k.registry_as_table())'

# It needs g++, clang, clang-format and clang-tidy.
lint-cpp:
	clang-format --dry-run -Werror $(CPP_FILES)
	@$(MAKE) --no-print-directory --silent -j$(JOBS) $(patsubst %.cc,build/lint/%.passed,$(filter %.cc,$(CPP_FILES)))

# g++ finds some flaws only when it optimizes.
build/lint/%.passed: %.cc $(CPP_HEADERS) .clang-tidy Makefile
	@mkdir -p $(@D)
	g++ $(CPP_FLAGS) -Wall -Wextra -Werror -O2 -S -o /dev/null $<
	clang++ $(CPP_FLAGS) -Wall -Wextra -Werror -S -o /dev/null $<
	clang-tidy --quiet $< -- $(CPP_FLAGS) -fno-caret-diagnostics
	@touch $@

# A seeded, fixed number of runs, or with FUZZ_SECONDS=600 a new search for that long. It needs clang with libFuzzer.
fuzz:
	@$(MAKE) --no-print-directory -j2 fuzz-framing fuzz-parser fuzz-ops

# The vptr check branches on a hash of addresses, which would make seeded runs differ.
SANITIZE := -g -O1 -fsanitize=address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all -DTFGRAPH_SANITIZED
# A search favours quick inputs. A seeded run may depend on neither the clock nor compared addresses.
FUZZ_SEARCH = -max_total_time=$(FUZZ_SECONDS) -entropic_scale_per_exec_time=1
FUZZ_SEEDED = -seed=1 -runs=$(FUZZ_RUNS) -reload=0 -use_cmp=0
FUZZ_LENGTH = $(if $(FUZZ_SECONDS),$(FUZZ_SEARCH),$(FUZZ_SEEDED))
fuzz-framing: FUZZ_RUNS ?= 20000
fuzz-parser: FUZZ_RUNS ?= 100000
fuzz-ops: FUZZ_RUNS ?= 20000

# An input that fails is left in build/fuzz. Give it to the target's program to see it fail again.
fuzz-framing fuzz-parser fuzz-ops: fuzz-%: build/fuzz/%
	@rm -rf $<-inputs
	@$(PYTHON) fuzz/seeds.py $* $<-inputs
	$< $(FUZZ_LENGTH) -max_len=2048 -malloc_limit_mb=64 -timeout=30 -artifact_prefix=$<- $<-inputs 2>$<.log \
	  || { tail -n 60 $<.log; exit 1; }
	@if grep UNREACHED $<.log; then echo "Give each of these ops a seed that works, in fuzz/seeds.py."; exit 1; fi
	@grep DONE $<.log | sed 's/^/$*: /'

build/fuzz/framing: $(patsubst %,build/fuzz/$(NATIVE)/%.o,buffer crc32c fetch scan)
build/fuzz/parser: $(patsubst %,build/fuzz/$(NATIVE)/%.o,buffer example survey varints)
build/fuzz/ops: $(patsubst %.cc,build/fuzz/%.o,$(filter %.cc,$(NATIVE_FILES)))
build/fuzz/ops: $(patsubst %,build/fuzz/fuzz/%.o,arguments scarce_memory stand_in)
# The library looks the stand-in's functions up by name, and scarce_memory.cc stands before the allocator.
build/fuzz/ops: FUZZ_LINK := -rdynamic -Wl,--wrap=_Znwm,--wrap=posix_memalign
build/fuzz/framing build/fuzz/parser build/fuzz/ops: build/fuzz/%: build/fuzz/fuzz/%.o
	clang++ $(SANITIZE) -fsanitize=fuzzer $(FUZZ_LINK) -o $@ $^

# The depth of the stack depends on where it starts, so it must not guide a seeded run.
FUZZ_TRACE := -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth
# Only the ops' own code guides the fuzzer. Tracing the targets' would slow it.
build/fuzz/%.o: %.cc $(CPP_HEADERS) Makefile
	@mkdir -p $(@D)
	clang++ $(CPP_FLAGS) $(SANITIZE) $(if $(filter fuzz/%,$<),,$(FUZZ_TRACE)) -c -o $@ $<

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tfgraph needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# One marker for each extra of the package. Installing builds the native ops.
.venv/%.installed: pyproject.toml setup.py tfgraph/releases.py $(NATIVE_FILES) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
