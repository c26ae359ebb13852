"""Coverage-guided fuzzing of everything that reads the runtime's bytes: `make fuzz-nri`."""

import contextlib
import sys
from pathlib import Path

import atheris
from google.protobuf.message import DecodeError

with atheris.instrument_imports(include=["nri_proto", "tests"], exclude=["nri_proto.generated"]):
    from nri_proto.dispatch import METHODS, Dispatcher
    from nri_proto.framing import RESPONSE, PeerError
    from nri_proto.generated import nri_pb2 as api
    from nri_proto.plugin import Plugin
    from tests.support.kubelet import make_container, make_pod
    from tests.unit.nri_proto.frames import check_chunking_does_not_matter, decode, frame, message, request


def try_input(data):
    check_chunking_does_not_matter(data, size=len(data) % 23 + 1)
    dispatcher = Dispatcher(Plugin())
    with contextlib.suppress(PeerError):
        for call in decode([data]):
            if call.method in METHODS:
                with contextlib.suppress(StopIteration, DecodeError):
                    dispatcher.call(call.method, call.payload).send(None)


def write_seeds(corpus):
    pod = make_pod("a")
    container = make_container(pod)
    payloads = {
        "Configure": api.ConfigureRequest(runtime_name="containerd", request_timeout=2000),
        "Synchronize": api.SynchronizeRequest(pods=[pod], more=True),
        "StateChange": api.StateChangeEvent(event=api.START_CONTAINER),
        "CreateContainer": api.EventRequest(pod=pod, container=container),
        "UpdateContainer": api.EventRequest(),
        "StopContainer": api.EventRequest(),
    }
    corpus.mkdir(parents=True, exist_ok=True)
    for method, payload in payloads.items():
        registered = frame(message(b"\x0a\0", kind=RESPONSE), 2)
        (corpus / method).write_bytes(registered + frame(request(method, payload.SerializeToString())))


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
    atheris.Setup(sys.argv, try_input)
    atheris.Fuzz()
