PROGRAMS += build/tests/arguments

build/tests/arguments: $(call OBJECTS,tests/api/arguments/*.c) $(HARNESS) | core
	@$(LINK_TEST)
