.PHONY: schemas

schemas: $(READY)
	$(BIN)/python -m schemas.source.generate
