PROGRAMS += build/tests/soak
SOAKS += soak-mixed

build/tests/soak: $(call OBJECTS,tests/stress/soak/*.c) $(HARNESS) $(POOLS_SUPPORT) | core
	@$(LINK_TEST)

# glibc counts the freed blocks in each thread's cache as in use, and those caches fill slowly.
.PHONY: soak-mixed
soak-mixed: build/tests/soak
	GLIBC_TUNABLES=glibc.malloc.tcache_count=0 CUHOLD_DRIVER=sim SOAK_SECONDS=$${SOAK_SECONDS:-1800} \
		$< soak/results_stay_right_and_holdings_flat
