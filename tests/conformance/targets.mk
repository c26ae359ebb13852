.PHONY: nri-protos

# The virtual path makes the generated modules know their real package.
nri-protos: NRI_PROTOS_OUT ?= .
nri-protos: $(READY)
	$(BIN)/python -m grpc_tools.protoc -Inri_proto/generated=nri_proto/protos \
		--python_out=$(NRI_PROTOS_OUT) --pyi_out=$(NRI_PROTOS_OUT) nri_proto/protos/*.proto
