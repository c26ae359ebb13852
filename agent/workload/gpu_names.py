"""The names of the extended resources that stand for GPUs."""

import re

_WHOLE = re.compile(
    r"[^/]+/gpu|gpu\.intel\.com/(i915|xe)"
    # NVIDIA's plugins can name the resource after the model, as in nvidia.com/A100.
    r"|nvidia\.com/(gpu[-_]\w[\w-]*|(tesla|rtx|nvidia|[ghtvlabp]{1,2}|ad|tu)[-_]?\d[\w-]*|(tesla|rtx|nvidia)[\w-]+)",
    re.IGNORECASE,
)
# MIG, time slicing, partitions and vGPUs. The machine does not show how many of these a GPU has.
_SHARE = re.compile(
    r"nvidia\.com/(mig-.*|.*\.shared)|amd\.com/[cdqst]px_nps\d|.*/(.*[-_.])?[vq]?gpu.*|gpu\.intel\.com/.*",
    re.IGNORECASE,
)


def is_gpu_resource(name: str) -> bool:
    return bool(_WHOLE.fullmatch(name) or _SHARE.fullmatch(name))


def is_whole_gpu(name: str) -> bool:
    return bool(_WHOLE.fullmatch(name))
