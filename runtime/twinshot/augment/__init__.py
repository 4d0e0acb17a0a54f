"""The methods that make synthetic features. A bundle's manifest names one."""

from twinshot.augment.augmenter import Augmenter
from twinshot.augment.dcvae import DcvaeAugmenter
from twinshot.augment.trinet import TriNetAugmenter
from twinshot.augment.trinet_names import NamedTriNetAugmenter
from twinshot.bundle.graphs import Graphs
from twinshot.errors import BundleError

AUGMENTERS: dict[str, type[Augmenter]] = {
    "dcvae": DcvaeAugmenter,
    "trinet": TriNetAugmenter,
    "trinet-name": NamedTriNetAugmenter,
}


def open_augmenter(graphs: Graphs) -> Augmenter:
    method = graphs.bundle.manifest.method
    if method not in AUGMENTERS:
        raise BundleError(f"{graphs.bundle.path} names the method {method!r}, not one of {', '.join(AUGMENTERS)}.")
    return AUGMENTERS[method](graphs)
