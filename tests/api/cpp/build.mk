PROGRAMS += build/tests/cpp

build/tests/cpp: $(patsubst tests/api/cpp/%.cpp,build/objects/cpp/%.o,$(wildcard tests/api/cpp/*.cpp)) | core
	@mkdir -p $(@D) && $(CXX) $(CXXFLAGS) -o $@ $^ $(LINK)

# Unoptimised, because templates are slow to compile otherwise.
build/objects/cpp/%.o: tests/api/cpp/%.cpp tests/api/cpp/support.hpp $(wildcard include/*.h* include/cuhold/*)
	@mkdir -p $(@D) && $(CXX) -std=c++17 $(STRICT) -Wpedantic $(CXXFLAGS) -O0 -Iinclude -c -o $@ $<
