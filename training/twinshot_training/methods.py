"""What export needs of each method. A checkpoint names one."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from twinshot.bundle.manifest import ModelSpec
from twinshot.errors import BundleError
from twinshot_training.backbones import Backbone
from twinshot_training.checkpoints.checkpoint import Checkpoint
from twinshot_training.dcvae.graphs import head_graphs
from twinshot_training.graphs import TorchGraph
from twinshot_training.trinet.graphs import load_trinets, trinet_graphs
from twinshot_training.trinet.stages import Stages

_Exported = tuple[dict[str, TorchGraph], nn.Module]


@dataclass(frozen=True)
class Method:
    """`graphs` gives the graphs besides the backbone, and a module that holds every weight which they or it use.

    It takes the backbone and a few photographs' pixels, or neither for heads that were trained on ready-made features.
    """

    graphs: Callable[[Checkpoint, Backbone | None, Tensor | None], _Exported]
    reads_semantics: bool


def _dcvae(checkpoint: Checkpoint, backbone: Backbone | None, pixels: Tensor | None) -> _Exported:
    model = checkpoint.model()
    return head_graphs(model, checkpoint.spec.recipes), nn.ModuleList(
        [backbone.network, model] if backbone else [model]
    )


def _trinet(checkpoint: Checkpoint, backbone: Backbone | None, pixels: Tensor | None) -> _Exported:
    if backbone is None or pixels is None or checkpoint.spec.trinet is None:
        raise BundleError(
            f"{checkpoint.spec.name} names Dual TriNet as its method, but lacks its backbone or settings."
        )
    stages, trinets = Stages(backbone.network), load_trinets(checkpoint.spec.trinet, checkpoint.tensors)
    return trinet_graphs(stages, trinets, pixels), nn.ModuleList([stages, trinets])


METHODS = {
    "dcvae": Method(_dcvae, reads_semantics=True),
    "trinet": Method(_trinet, reads_semantics=False),
    "trinet-name": Method(_trinet, reads_semantics=True),
}


def method_of(spec: ModelSpec) -> Method:
    if spec.method not in METHODS:
        raise BundleError(f"{spec.name} names the method {spec.method!r}, not one of {', '.join(METHODS)}.")
    return METHODS[spec.method]
