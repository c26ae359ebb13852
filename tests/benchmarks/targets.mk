.PHONY: bench bench-costly bench-driver bench-plan bench-plot bench-scheduler

# PEER is the path of nri-plugins' topology-aware binary. The two halves must not run side by side.
bench:
	$(MAKE) bench-driver
	$(MAKE) bench-lab

bench-driver: $(READY) build/driver-newest build/idle-plugin
	$(BIN)/python -m tests.benchmarks.speed $(if $(PEER),--peer $(PEER)) $(addprefix --only ,$(ONLY))

bench-scheduler: $(READY)
	$(BIN)/python -m tests.benchmarks.scheduler

bench-costly: $(READY)
	$(BIN)/python -m tests.benchmarks.costly_pods

bench-plan: $(READY)
	$(BIN)/python -m tests.benchmarks.plan

bench-plot: $(READY)
	$(BIN)/pip install -q matplotlib
	$(BIN)/python -m tests.benchmarks.speed_plot build/bench/speed.json docs/images/speed.svg
