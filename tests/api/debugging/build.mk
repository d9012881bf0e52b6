PROGRAMS += build/tests/debugging build/tests/debugging-old-driver.so build/tests/debugging-stub-driver.so

build/tests/debugging: $(call OBJECTS,tests/api/debugging/*.c) $(HARNESS) $(RECOVERY_SUPPORT) | core
	@$(LINK_TEST)

build/tests/debugging-%-driver.so: tests/api/debugging/fixtures/%.c
	@mkdir -p $(@D) && $(CC) -std=c11 $(STRICT) $(CFLAGS) -shared -fPIC -o $@ $<
