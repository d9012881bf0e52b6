PROGRAMS += build/tests/graphs build/tests/so/libcounting.so

build/tests/graphs: $(call OBJECTS,tests/api/graphs/*.c) $(HARNESS) $(POOLS_SUPPORT) | core
	@$(LINK_TEST)

build/tests/so/libcounting.so: tests/api/graphs/fixtures/counting.cpp $(wildcard include/cuhold/export*)
	@mkdir -p $(@D) && $(CXX) -std=c++17 -Wpedantic $(SHARED) -o $@ $<
