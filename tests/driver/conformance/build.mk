PROGRAMS += build/tests/conformance

build/tests/conformance: $(call OBJECTS,tests/driver/conformance/*.c)
	@mkdir -p $(@D) && $(CC) $(CFLAGS) -o $@ $^ -ldl -lpthread
