.PHONY: lab lab-up lab-ssh lab-down bench-lab bench-lending bench-noise

# Boots a guest for this run alone, unless NEARFAR_LAB_STATE names one that is up.
lab: $(READY)
	$(BIN)/pytest -v --durations=10 --maxfail=3 -o timeout=900 -o timeout_func_only=true $(or $(TESTS),tests/lab)

lab-up lab-ssh lab-down: lab-%: $(READY)
	@$(BIN)/python -m tests.lab $*

bench-lab: $(READY)
	$(BIN)/python -m tests.lab.benchmark $(if $(PEER),--peer $(PEER))

bench-lending: $(READY)
	$(BIN)/python -m tests.lab.lending_benchmark

bench-noise: $(READY)
	$(BIN)/python -m tests.lab.noise_benchmark $(if $(PEER),--peer $(PEER))
