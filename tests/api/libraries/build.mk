# The libraries that the tests load, here and from C++ and Node.js.
SO = build/tests/so
FIXTURES = tests/api/libraries/fixtures
ODD_LIBRARIES = plain too_new no_exports crashes_at_load hangs_at_load fails_setup faults_in_setup \
	needs_absent needs_nvidia
TVM_FFI = build/tvm-ffi/tvm_ffi
SHARED = -shared -fPIC -fvisibility=hidden -Iinclude $(STRICT)
PROGRAMS += build/tests/libraries $(SO)/libsample.so $(SO)/libother.so $(ODD_LIBRARIES:%=$(SO)/lib%.so) $(SO)/libtvm.so

build/tests/libraries: $(call OBJECTS,tests/api/libraries/*.c) $(HARNESS) $(POOLS_SUPPORT) | core
	@$(LINK_TEST)

$(SO)/libsample.so: $(FIXTURES)/sample.cpp $(FIXTURES)/runtime.cpp $(wildcard include/cuhold/export*)
	@mkdir -p $(@D) && $(CXX) -std=c++17 -O1 -Wpedantic $(SHARED) -o $@ $(filter %.cpp,$^)

$(SO)/libother.so: $(SO)/libsample.so
	@cp $< $@

# A name that the loader has no way to find.
$(SO)/wheels/nvidia/cu13/lib/libcufake.so.13 $(SO)/hidden/libabsent.so:
	@mkdir -p $(@D) && echo 'int dependency(void) { return 7; }' | $(CC) -shared -fPIC -xc - -Wl,-soname,$(@F) -o $@
$(SO)/libneeds_absent.so: $(SO)/hidden/libabsent.so
$(SO)/libneeds_nvidia.so: $(SO)/wheels/nvidia/cu13/lib/libcufake.so.13

$(SO)/lib%.so: $(FIXTURES)/odd.c include/cuhold/export.h
	@mkdir -p $(@D) && $(CC) -std=c11 $(SHARED) -D$* -Wl,-rpath,'$$ORIGIN/beside' -o $@ $(filter-out %.h,$^)

# As FlashInfer's are, it is not linked to TVM-FFI's runtime.
$(SO)/libtvm.so: $(FIXTURES)/tvm.cpp build/tvm-ffi/installed
	@install -D -m 644 $(TVM_FFI)/lib/libtvm_ffi.so $(SO)/wheels/tvm_ffi/lib/libtvm_ffi.so
	@$(CXX) -std=c++17 $(SHARED) -isystem $(TVM_FFI)/include -o $@ $<

build/tvm-ffi/installed:
	rm -rf $(@D) && python3 -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) \
		apache-tvm-ffi==0.1.16 && touch $@
