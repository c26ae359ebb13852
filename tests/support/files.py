"""Files that a test shares with a running agent. Unlike the kernel's, plain ones can be seen half done."""

import shutil


def write_whole(path, text):
    """The agent finds the old contents or the new, and never the empty file between."""
    draft = path.with_name(f".{path.name}.test")
    draft.write_text(text)
    draft.replace(path)


def read_whole(path):
    """A read can overlap a write in place, so believe only two that agree."""
    text = path.read_text()
    while (again := path.read_text()) != text:
        text = again
    return text


def remove_whole(folder):
    """The agent may add a file while the folder is being emptied."""
    while folder.exists():
        shutil.rmtree(folder, ignore_errors=True)
