PROGRAMS += build/tests/sweep
SOAKS += soak-sweep
SCENARIOS = $(addprefix build/objects/scenarios/,sweep/scenarios.o recovery/support.o \
	$(patsubst tests/%.c,%.o,$(wildcard tests/suite/harness.c tests/suite/support*.c)))

build/objects/scenarios/%.o: tests/%.c $(wildcard tests/sweep/*.h tests/suite/*.h tests/recovery/*.h) include/cuhold.h
	@mkdir -p $(@D) && $(CC) -std=c11 $(STRICT) $(CFLAGS) -O0 -Iinclude -c -o $@ $<

build/tests/sweep build/tests/limits: $(SCENARIOS)

build/tests/libsweep.so: tests/sweep/shim.c tests/sweep/shim.h
	@mkdir -p $(@D) && $(CC) -std=gnu11 $(STRICT) $(CFLAGS) -U_FORTIFY_SOURCE -shared -fPIC -o $@ $< -ldl \
		-Wl,-soname,libsweep.so

build/tests/sweep: $(addprefix build/objects/scenarios/sweep/,sweep.o host.o) build/tests/libsweep.so | core
	@mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $^ -Wl,-rpath,'$$ORIGIN' $(LINK)

.PHONY: soak-sweep
soak-sweep: build/tests/sweep build/nvrtc/installed
	CUHOLD_DRIVER=sim SWEEP=all CUHOLD_TEST_TIMEOUT=3600 node tests/run.js sweep/
