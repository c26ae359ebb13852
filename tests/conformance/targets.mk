.PHONY: conformance nri-protos fuzz-nri

# The virtual path makes the generated modules know their real package.
nri-protos: NRI_PROTOS_OUT ?= .
nri-protos: $(READY)
	$(BIN)/python -m grpc_tools.protoc -Inri_proto/generated=nri_proto/protos \
		--python_out=$(NRI_PROTOS_OUT) --pyi_out=$(NRI_PROTOS_OUT) nri_proto/protos/*.proto

FUZZ_SECONDS ?= 60
fuzz-nri: $(READY)
	$(BIN)/pip install -q atheris
	$(BIN)/python -m tests.unit.nri_proto.fuzz build/fuzz-nri -artifact_prefix=build/ -max_total_time=$(FUZZ_SECONDS)

# The runtime side of NRI, built against the oldest release that we support and against the newest.
DRIVER := tests/conformance/driver
DRIVER_SOURCES := $(wildcard $(DRIVER)/*.go $(DRIVER)/*/*.go $(DRIVER)/*.mod)
GO_BUILD := CGO_ENABLED=0 go build -C $(DRIVER) -trimpath

conformance: $(READY) build/driver-oldest build/driver-newest
	$(BIN)/pytest -q tests/conformance

build/driver-oldest: $(DRIVER_SOURCES)
	$(GO_BUILD) -modfile=oldest.mod -o $(abspath $@) .

build/driver-newest: $(DRIVER_SOURCES)
	$(GO_BUILD) -o $(abspath $@) .

build/idle-plugin: $(DRIVER_SOURCES)
	$(GO_BUILD) -o $(abspath $@) ./idle
