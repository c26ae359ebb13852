import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from agent.kube.generated import podresources_pb2

PROTOS = Path(podresources_pb2.__file__).parents[1] / "protos"


def test_the_generated_messages_are_those_of_the_proto_file(tmp_path):
    output = tmp_path / "descriptors"
    protoc = [sys.executable, "-m", "grpc_tools.protoc"]
    subprocess.run([*protoc, f"-I{PROTOS}", f"-o{output}", "podresources.proto"], check=True)
    (source,) = FileDescriptorSet.FromString(output.read_bytes()).file
    generated = podresources_pb2.DESCRIPTOR.message_types_by_name
    assert {m.name: [(f.name, f.number, f.type) for f in m.field] for m in source.message_type} == {
        name: [(f.name, f.number, f.type) for f in message.fields] for name, message in generated.items()
    }, "run make kube-protos"
