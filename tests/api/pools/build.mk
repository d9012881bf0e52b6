PROGRAMS += build/tests/pools

build/tests/pools: $(call OBJECTS,tests/api/pools/*.c) $(HARNESS) $(RECOVERY_SUPPORT) | core
	@$(LINK_TEST)
