.PHONY: build core programs install release demo test rust-tests test-release soak lint bench gpu-bundle header addon-types ptx clean
.DELETE_ON_ERROR:

CARGO ?= cargo
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
STRICT = -Wall -Wextra -Werror
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
MAJOR = $(firstword $(subst ., ,$(VERSION)))
SONAME = libcuhold.so.$(MAJOR)
# scripts/release.sh replaces these two, to build for another target.
COMPILE = $(CARGO) build
RELEASE = $(or $(CARGO_TARGET_DIR),target)/release
METADATA = dist/lib/pkgconfig/cuhold.pc $(addprefix dist/lib/cmake/cuhold/cuhold-,config.cmake config-version.cmake)
# Replaces a file only if it changed, and never in place: a running program may have it mapped.
PUT = install -C -D
CBINDGEN = build/tools/bin/cbindgen
BINDGEN = build/bindgen/bin/bindgen build/libclang/installed
GENERATE_HEADER = $(CBINDGEN) --quiet --config cbindgen.toml src/ffi/mod.rs
LINK = -Iinclude -Ldist/lib -lcuhold -Wl,-rpath,'$$ORIGIN/../../dist/lib' -ldl -lpthread -lm
PROGRAMS = $(patsubst %.c,build/%,$(wildcard examples-c/*.c benches/*.c))
# A folder whose programs need more than the rules below adds them to PROGRAMS in a build.mk, and its long
# runs to SOAKS.
PARTS = tests/harness/build.mk \
	$(wildcard benches/build.mk tests/*/*/build.mk examples-c/build.mk bindings-node/examples/*/build.mk)

build: core
	$(COMPILE) --release --locked -p cuhold-node
	@$(PUT) $(RELEASE)/libcuhold_node.so dist/lib/cuhold.node

core: dist/lib/$(SONAME) $(METADATA)
	$(COMPILE) --release --locked -p cuhold -p cuhold-sim -p cuhold-blas
	@$(PUT) -t dist/lib $(RELEASE)/libcuhold.so
	@$(PUT) -t dist/lib/cuhold $(RELEASE)/libcuhold_sim.so $(RELEASE)/libcuhold_blas.so
	@$(PUT) -t dist/bin $(RELEASE)/cuhold && $(PUT) -m 644 -t dist/include include/*.h*
	@$(PUT) -m 644 -t dist/include/cuhold include/cuhold/*

include $(PARTS)

programs: $(PROGRAMS)

install: core
	scripts/install.sh '$(DESTDIR)$(PREFIX)' $(VERSION)

release:
	scripts/release.sh $(ARCHITECTURES)

demo: build
	@node bindings-node/examples/demo.js

# Much of what the tests need is built or fetched on one core, so several things are made at once.
ifeq ($(MAKECMDGOALS),test)
MAKEFLAGS += --jobs=3 --output-sync=line
unexport MAKEFLAGS MFLAGS
endif
test: build lint programs rust-tests
	node tests/run.js

rust-tests: core
	$(CARGO) test --locked -p cuhold -p cuhold-sim

test-release: release
	CUHOLD_TEST_RELEASE=1 CUHOLD_TEST_TIMEOUT=1800 node tests/run.js packages/

soak: $(SOAKS)

lint: node_modules $(CBINDGEN) $(BINDGEN) build/python-lint/installed
	$(CARGO) fmt --all --check && $(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(GENERATE_HEADER) | diff -u include/cuhold.h - && node bindings-node/generate.js --check abi types
	npm run --silent lint
	build/python-lint/bin/ruff check --quiet . && PYTHONPATH=build/python-lint python3 -m mypy --no-error-summary

bench: build programs
	node benches/run.js

gpu-bundle: build programs
	scripts/gpu-bundle.sh

header: $(CBINDGEN) $(BINDGEN)
	$(GENERATE_HEADER) --output include/cuhold.h
	node bindings-node/generate.js abi

addon-types:
	node bindings-node/generate.js types

ptx:
	scripts/ptx.py $(wildcard src/*/*.cu src/*/*/*.cu tests/api/pools/*.cu bindings-node/examples/server/*.cu kernels/*.cu \
		tests/harness/kernels/*.cu benches/*.cu blas/src/*.cu examples-c/postgres/*.cu \
		bindings-node/examples/cluster/*.cu)

clean:
	$(CARGO) clean && rm -rf build dist gpu-bundle node_modules

# npm drops symbolic links, and a second file with the code could be loaded beside the first. So in dist/ the SONAME is
# an empty library that needs libcuhold.so, a name that it takes from another empty one.
EMPTY_LIBRARY = $(CC) -shared -nostdlib build/forward/empty.c
dist/lib/$(SONAME):
	@mkdir -p $(@D) build/forward && : >build/forward/empty.c
	@$(EMPTY_LIBRARY) -o build/forward/libcuhold.so -Wl,-soname,libcuhold.so
	@$(EMPTY_LIBRARY) -o $@ -Wl,-soname,$(SONAME),-rpath,'$$ORIGIN',--no-as-needed -Lbuild/forward -lcuhold

FILL = mkdir -p $(@D) && sed 's/@VERSION@/$(VERSION)/g; s/@MAJOR@/$(MAJOR)/g' $< >$@
dist/lib/pkgconfig/%: packaging/%.in Cargo.toml
	@$(FILL)
dist/lib/cmake/cuhold/%: packaging/%.in Cargo.toml
	@$(FILL)

build/%: %.c $(wildcard examples-c/*.h benches/*.h) include/cuhold.h | core
	@mkdir -p $(@D) && $(CC) -std=c11 $(STRICT) $(CFLAGS) -o $@ $< $(LINK)

$(CBINDGEN):
	$(CARGO) install --quiet --locked --debug --root build/tools cbindgen --version 0.29.4

build/bindgen/bin/bindgen:
	$(CARGO) install --quiet --locked --debug --config profile.dev.debug=false --root build/bindgen \
		bindgen-cli --version 0.73.2 --no-default-features --features runtime

build/libclang/installed:
	rm -rf $(@D) && python3 -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) \
		libclang==18.1.1 && touch $@

build/python-lint/installed:
	rm -rf $(@D) && python3 -m pip install --quiet --disable-pip-version-check --target $(@D) \
		ruff==0.17.8 mypy==2.5.0 && touch $@

node_modules: package-lock.json
	npm ci --ignore-scripts && touch $@
