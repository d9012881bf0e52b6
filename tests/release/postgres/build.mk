PROGRAMS += build/examples-c/postgres/built

gpu-bundle: build/tests/postgres/kit.tar.xz

build/postgres/version: tests/release/postgres/get.sh
	$< $(@D)

# The example's own Makefile installs it, into folders from which the test takes it. PG_FINALLY sets off -Wclobbered.
build/examples-c/postgres/built: $(wildcard examples-c/postgres/*) include/cuhold.h build/postgres/version | core
	@rm -rf $(@D) && mkdir -p $(@D)
	@[ ! -s build/postgres/version ] || env -u MAKEFLAGS -u CFLAGS make --silent --directory=$(@D) \
		--file=$(CURDIR)/examples-c/postgres/Makefile install CUHOLD=$(CURDIR)/dist with_llvm=no \
		PG_CONFIG=$(CURDIR)/build/postgres/usr/lib/postgresql/$$(cat build/postgres/version)/bin/pg_config \
		COPT='$(STRICT) -Wno-clobbered -isystem $$(includedir_server)' pkglibdir=lib datadir=share
	@touch $@

build/tests/postgres/kit.tar.xz: tests/release/postgres/pack.sh build/postgres/version
	$< $@
