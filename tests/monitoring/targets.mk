.PHONY: monitoring-test

monitoring-test: $(READY)
	prometheus=$$(tests/monitoring/install-tools.sh) && PATH=$$PATH:$$prometheus && \
		$(WITH_HELM) $(BIN)/pytest -q tests/monitoring
