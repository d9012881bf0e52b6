# The hosts of the exit matrix. See docs/assurance.md.

# Later releases are too large for the GPU bundle. To try another: make programs BUN_VERSION=1.5.0
BUN_VERSION = 1.3.14
BUN_PACKAGE = @oven/bun-linux-$(patsubst x86_64,x64-baseline,$(shell uname -m))
BUN = build/bun/bin/bun

EXITS = build/tests/exits
EXITS_HEADERS = tests/lifetime/exits/host.h include/cuhold.h
EXITS_SHARED = $(EXITS)/states.o $(EXITS)/endings.o $(EXITS)/crashes.o
EXITS_LINK = -Iinclude -Ldist/lib -lcuhold -Wl,-rpath,'$$ORIGIN/../../../dist/lib' -lpthread

PROGRAMS += $(addprefix $(EXITS)/,host-c host-cpp plugin-c.so plugin-cpp.so loader driver.so crashes.so) $(BUN)

$(EXITS)/%.o: tests/lifetime/exits/%.c $(EXITS_HEADERS)
	@mkdir -p $(@D) && $(CC) -std=c11 $(STRICT) $(CFLAGS) -fPIC -Iinclude -c -o $@ $<

$(EXITS)/host-c $(EXITS)/plugin-c.so: tests/lifetime/exits/host.c $(EXITS_SHARED) | core
	@$(CC) -std=c11 $(STRICT) $(CFLAGS) $(EXITS_KIND) -o $@ $^ $(EXITS_LINK)

$(EXITS)/host-cpp $(EXITS)/plugin-cpp.so: tests/lifetime/exits/host.cpp $(EXITS_SHARED) | core
	@$(CXX) -std=c++17 $(STRICT) $(CXXFLAGS) $(EXITS_KIND) -o $@ $^ $(EXITS_LINK)

$(EXITS)/plugin-%.so: EXITS_KIND = -DPLUGIN -fPIC -shared

$(EXITS)/crashes.so: $(EXITS)/crashes.o
	@$(CC) $(CFLAGS) -shared -o $@ $<

$(EXITS)/loader: tests/lifetime/exits/loader.c
	@mkdir -p $(@D) && $(CC) -std=c11 $(STRICT) $(CFLAGS) -o $@ $< -ldl

$(EXITS)/driver.so: tests/lifetime/exits/driver.c sim-driver/cuhold_sim.h | core
	@mkdir -p $(@D) && $(CC) -std=c11 $(STRICT) $(CFLAGS) -fPIC -shared -o $@ $< -ldl \
		-Ldist/lib/cuhold -lcuhold_sim -Wl,-rpath,'$$ORIGIN/../../../dist/lib/cuhold'

# The folder is named for the version, so that changing the version installs again.
$(BUN): build/bun/$(BUN_VERSION)
	@tar --extract --touch --strip-components=1 --directory build/bun --file $</*.tgz package/bin/bun

build/bun/$(BUN_VERSION):
	@rm -rf build/bun && mkdir -p $@.part
	npm pack --loglevel=error --pack-destination $@.part $(BUN_PACKAGE)@$(BUN_VERSION) && mv $@.part $@

.PHONY: exits-ptx
ptx: exits-ptx
exits-ptx:
	scripts/ptx.py tests/lifetime/exits/kernels.cu
