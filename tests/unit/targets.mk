.PHONY: schemas

schemas: $(READY)
	$(BIN)/python -m schemas.source.generate
	$(BIN)/python packaging/generate.py --schema-only
