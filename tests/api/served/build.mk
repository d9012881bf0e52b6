PROGRAMS += build/tests/served

build/tests/served: $(call OBJECTS,tests/api/served/*.c) $(HARNESS) $(POOLS_SUPPORT) | core
	@$(LINK_TEST)
