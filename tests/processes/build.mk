PROGRAMS += build/tests/processes

build/tests/processes: $(wildcard tests/processes/*.[ch] tests/suite/harness.[ch] tests/suite/support*) \
		tests/recovery/recovery.h tests/recovery/support.c tests/pools/pools.h tests/pools/support.c \
		include/cuhold.h | core
	@mkdir -p $(@D) && $(CC) -std=c11 $(STRICT) $(CFLAGS) -o $@ $(filter %.c,$^) $(LINK)
