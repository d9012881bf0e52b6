SEARCH_PACKAGES = bindings-node/examples/search/node_modules
PROGRAMS += $(SEARCH_PACKAGES)

# The example's types are checked against its packages'.
lint: $(SEARCH_PACKAGES)

$(SEARCH_PACKAGES): bindings-node/examples/search/package-lock.json
	cd $(@D) && npm ci --silent --ignore-scripts && touch node_modules
