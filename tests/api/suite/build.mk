PROGRAMS += build/tests/suite

build/tests/suite: $(call OBJECTS,tests/api/suite/*.c) $(HARNESS) | core
	@$(LINK_TEST)
