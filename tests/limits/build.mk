PROGRAMS += build/tests/limits
SOAKS += soak-limits

# tests/sweep/build.mk has the rule for these objects, and adds its own.
build/tests/limits: $(patsubst tests/%.c,build/objects/scenarios/%.o,$(wildcard tests/limits/*.c)) | core
	@mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $^ $(LINK)

.PHONY: soak-limits
soak-limits: build/tests/limits
	CUHOLD_DRIVER=sim CUHOLD_TEST_LONG=1 node tests/run.js limits/stated/
