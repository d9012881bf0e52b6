PROGRAMS += build/tests/recovery build/tests/late

build/tests/recovery: $(call OBJECTS,tests/lifetime/recovery/*.c) $(HARNESS) | core
	@$(LINK_TEST)

# Not linked with cuhold, which it loads after a fork.
build/tests/late: tests/lifetime/recovery/fixtures/late.c include/cuhold.h
	@mkdir -p $(@D) && $(CC) -std=c11 $(STRICT) $(CFLAGS) -Iinclude -o $@ $< -ldl
