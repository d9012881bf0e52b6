PROGRAMS += build/tests/limits
SOAKS += soak-limits

build/tests/limits: $(call OBJECTS,tests/api/limits/*.c) $(HARNESS) $(SCENARIOS) | core
	@$(LINK_TEST)

.PHONY: soak-limits
soak-limits: build/tests/limits
	CUHOLD_DRIVER=sim CUHOLD_TEST_LONG=1 node tests/run.js limits/stated/
