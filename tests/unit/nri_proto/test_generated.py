import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_generated_code_is_current(tmp_path):
    """If this fails, run `make nri-protos`."""
    tools = os.path.relpath(Path(sys.executable).parent, ROOT)  # the checkout's path may hold a space
    settings = [f"NRI_PROTOS_OUT={tmp_path}", f"BIN={tools}", "READY="]
    subprocess.run(["make", "-s", "nri-protos", *settings], cwd=ROOT, check=True)

    def read(root):
        return {path.name: path.read_text() for path in (root / "nri_proto/generated").glob("*_pb2.py*")}

    assert len(read(tmp_path)) == 4
    assert read(ROOT) == read(tmp_path)
