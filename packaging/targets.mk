.PHONY: image packaging packaging-test

# A helm on PATH serves; without one, the lab's is fetched, and that fails clearly if it cannot be.
WITH_HELM = { command -v helm >/dev/null || { tools=$$(tests/lab/kubernetes/install-tools.sh) && PATH=$$tools:$$PATH; }; } &&

image:
	$(PYTHON) packaging/image/build.py build/nearfar.tar $(if $(IMAGE),--name $(IMAGE))

packaging: $(READY)
	$(WITH_HELM) $(BIN)/python packaging/generate.py

packaging-test: $(READY)
	$(WITH_HELM) $(BIN)/python packaging/generate.py --check && $(BIN)/pytest -q tests/packaging
