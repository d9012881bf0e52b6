.PHONY: soak-fuzz
SOAKS += soak-fuzz
soak-fuzz: insides
	tests/internals/fuzz/soak.sh
