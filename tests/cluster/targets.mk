.PHONY: cluster-test bench-cluster bench-burst

cluster-test: $(READY)
	$(BIN)/pytest -v --durations=5 --maxfail=3 -o timeout=900 -o asyncio_default_test_loop_scope=session \
		$(or $(TESTS),tests/cluster)

bench-cluster: $(READY)
	$(BIN)/python -m tests.cluster.benchmark $(SEEDS)

# QPS is both schedulers' limit on requests.
bench-burst: $(READY)
	$(BIN)/python -m tests.cluster.burst_benchmark $(if $(QPS),--qps $(QPS)) $(SEEDS)
