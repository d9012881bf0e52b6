# The programs of this folder and of ../fuzz. One command builds both, so that they share their dependencies.
.PHONY: insides soak-loom
test: insides
insides:
	$(CARGO) build --locked -p cuhold-loom -p cuhold-fuzz --features cuhold-loom/loom
	@$(PUT) -t build/insides $(addprefix $(dir $(RELEASE))debug/,models quick)

SOAKS += soak-loom
soak-loom:
	$(CARGO) clippy --locked -p cuhold-loom --features loom -- -D warnings
	$(CARGO) build --release --locked -p cuhold-loom --features loom
	$(RELEASE)/models --list | xargs -I NAME $(RELEASE)/models NAME long
	$(RELEASE)/models --weakened
