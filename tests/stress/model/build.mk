SOAKS += soak-model

.PHONY: soak-model
soak-model: core
	MODEL_PLANS=$${MODEL_PLANS:-5000} $(CARGO) test --locked -p cuhold -p cuhold-sim --test model
