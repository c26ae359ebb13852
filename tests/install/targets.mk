.PHONY: install-test pictures

# Needs git and a package index. The git install is of the last commit, the wheel of the working tree.
install-test: $(READY)
	$(BIN)/pytest -q tests/install

# tests/unit/cli checks that the pictures are current.
pictures: $(READY)
	$(BIN)/nearfar plan --machine sockets=2,nodes=2,cores=4,threads=2 examples/peter-and-the-wolf.yaml \
		--svg docs/images/plan.svg >/dev/null
	$(BIN)/python -m tests.unit.cli.top_example >docs/images/top.svg
