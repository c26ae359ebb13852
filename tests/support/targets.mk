.PHONY: kube-protos

kube-protos: KUBE_PROTOS_OUT ?= .
kube-protos: $(READY)
	$(BIN)/python -m grpc_tools.protoc -Iagent/kube/generated=agent/kube/protos \
		--python_out=$(KUBE_PROTOS_OUT) --pyi_out=$(KUBE_PROTOS_OUT) agent/kube/protos/*.proto
