"""What a run can record beyond its AP. An arm names these in `Testing.measures`."""

from collections.abc import Callable

from rsrepro.training.arm import Measure
from rsrepro.training.measures import of_detections, of_network
from rsrepro.training.measures.tested import Tested

MEASURES: dict[Measure, Callable[[Tested], None]] = {
    "costs": of_network.costs,
    "full_size": of_network.full_size,
    "activations": of_network.activations,
    "kappa": of_detections.kappas,
    "sizes": of_detections.sizes,
    "weather": of_detections.weather,
    "ease": of_network.ease,
    "anchors": of_network.anchors,
    "coco": of_detections.coco,
    "scenes": of_detections.scenes,
    "objects": of_detections.objects,
    "losses": of_network.losses,
    "angles": of_detections.angle_errors,
    "enclosing": of_detections.enclosing,
    "subsets": of_detections.subsets,
}
