BULLMQ_PACKAGES = bindings-node/examples/bullmq/node_modules
PROGRAMS += build/redis/redis-server $(BULLMQ_PACKAGES)

# The example's types are checked against BullMQ's.
lint: $(BULLMQ_PACKAGES)
gpu-bundle: build/tests/bullmq/kit.tar.xz

$(BULLMQ_PACKAGES): bindings-node/examples/bullmq/package-lock.json
	cd $(@D) && npm ci --silent --ignore-scripts --omit=optional && touch node_modules

# BullMQ needs version 6.2 or later. Debian's redis-check-rdb is the server under another name.
build/redis/redis-server:
	tests/harness/get-program.sh $@ redis-tools redis-check-rdb redis-server

build/tests/bullmq/kit.tar.xz: tests/release/bullmq/pack.sh build/redis/redis-server $(BULLMQ_PACKAGES)
	$< $@
