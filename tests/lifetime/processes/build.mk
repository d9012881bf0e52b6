PROGRAMS += build/tests/processes

build/tests/processes: $(call OBJECTS,tests/lifetime/processes/*.c) $(HARNESS) $(POOLS_SUPPORT) | core
	@$(LINK_TEST)
