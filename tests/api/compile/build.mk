PROGRAMS += build/tests/compile

# NVRTC and CUDA's headers, for the tests and the benchmark. A GPU bundle leaves them out, and finds the toolkit's.
.PHONY: nvrtc
test bench nvrtc: build/nvrtc/installed
test nvrtc: build/nvrtc-newest/installed

build/nvrtc/installed: tests/api/compile/requirements.txt
	rm -rf $(@D) && python3 -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) -r $< && touch $@

# The same packages at their latest versions, which is what users get.
build/nvrtc-newest/installed: tests/api/compile/requirements.txt
	rm -rf $(@D) && python3 -m pip install --quiet --disable-pip-version-check --no-deps --target $(@D) \
		$(shell cut -d= -f1 $<) && touch $@

build/tests/compile: $(call OBJECTS,tests/api/compile/*.c) $(HARNESS) | core
	@$(LINK_TEST)
