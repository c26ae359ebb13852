.PHONY: simulate

# For example: make simulate EVENTS=1000000 SEED=5000
simulate: $(READY)
	$(BIN)/python -m tests.simulation --events $(or $(EVENTS),100000) --seed $(or $(SEED),0)
