"""VR-CenterNet's Table 4: its activation and its attention block."""

from dataclasses import replace

from rsrepro.data.dataset import Dataset
from rsrepro.data.generated.airport import airport_dataset
from rsrepro.models.centernet import CenterNet
from rsrepro.models.codes.vector import VectorCode
from rsrepro.papers import vr_centernet
from rsrepro.papers.claims import Count, Difference, Score
from rsrepro.training.arm import Arm, Testing

# Every row has Ws, and above smoke scale the paper's whole network, so that its size is judged.
PAPER = replace(
    vr_centernet.PAPER,
    detector=CenterNet(VectorCode(ws="slender")),
    testing=Testing(measures=("costs", "activations")),
)
_MOST_STEPS = {"smoke": 4, "laptop": 800}
_GENERATED_STEPS = 120
_UNSTATED_DECODER = 3.1  # A tenth of the size: the paper does not describe its decoder or heads.
_TWO_ROUNDINGS = 0.1


def recipe(scale: str, dataset: Dataset) -> Arm:
    """The baseline at a scale."""
    arm = vr_centernet.recipe(scale, dataset).shortened(_MOST_STEPS.get(scale))
    arm = arm.shortened(_GENERATED_STEPS if dataset.generated else None)
    if scale == "laptop":  # Chosen for the baseline on a validation part of UCAS-AOD.
        arm = arm.with_schedule(optimiser="muon", learning_rate=8e-3)
    detector = PAPER.detector
    if scale == "smoke":
        arm = replace(arm, views=replace(arm.views, tile_overlap=0))
        detector = replace(vr_centernet.NARROW, code=VectorCode(ws="slender"))
    return replace(arm, detector=detector, testing=PAPER.testing)


TABLE4 = replace(
    vr_centernet.TABLE3,
    target="table4",
    title="VR-CenterNet, Table 4: SA, GC and GC-SAL",
    datasets=("ucas_aod",),
    generate=airport_dataset,
    recipe=recipe,
    paper_recipe=lambda _: PAPER,
    printed={
        "baseline": {"ap50": 85.34, "size": 30.8},
        "sa": {"ap50": 89.21, "size": 31.1},
        "sa_gc": {"ap50": 89.04, "size": 31.1},
        "sa_gc_sal": {"ap50": 90.35, "size": 32.2},
    },
    claims=(
        Difference("SA raises AP50", "ap50", "sa", "baseline", printed=3.87),
        Difference("After SA, GC lowers AP50", "ap50", "sa_gc", "sa", printed=-0.17),
        Difference("After SA, GC-SAL raises AP50", "ap50", "sa_gc_sal", "sa", printed=1.14),
        # The paper argues these three from its figure 9.
        Difference("SA favours objects over background", "on_to_off", "sa", "baseline"),
        Difference("GC brings background back", "on_to_off", "sa_gc", "sa", sign=-1),
        Difference("GC-SAL favours objects further", "on_to_off", "sa_gc_sal", "sa"),
        Count(
            "DLAs has 30.8 M parameters",
            "parameters",
            "baseline",
            30.8,
            _UNSTATED_DECODER,
            unit=1e6,
        ),
        Count("Read as megabytes: DLAs", "megabytes", "baseline", 30.8, _UNSTATED_DECODER),
        Count("Read as megabytes: SA adds", "megabytes", "sa", 0.3, _TWO_ROUNDINGS, "baseline"),
        Count("Read as megabytes: GC adds", "megabytes", "sa_gc", 0.0, _TWO_ROUNDINGS, "sa"),
        Count(
            "Read as megabytes: GC-SAL adds", "megabytes", "sa_gc_sal", 1.1, _TWO_ROUNDINGS, "sa"
        ),
        Score("The baseline reaches its AP50", "ap50", "baseline", printed=85.34),
        Score("VR-CenterNet reaches its AP50", "ap50", "sa_gc_sal", printed=90.35),
        # Questions that the paper leaves open.
        Difference("β must follow the input (ours)", "ap50", "sa", "sa_as_printed"),
        Difference("GC alone raises AP50 (ours)", "ap50", "gc", "baseline"),
        Difference("GC-SAL alone raises AP50 (ours)", "ap50", "gc_sal", "baseline"),
        Difference("Dilation raises AP50 (ours)", "ap50", "dilated", "sa_gc_sal"),
    ),
    smoke_images=(8, 2),
    tables=("by_class", "costs"),
    pictures={
        "detections": ("baseline", "sa_gc_sal"),
        "backbone_output": ("baseline", "sa", "sa_gc", "sa_gc_sal"),
    },
    illustrations=("activation",),
    figures=(
        "differences",
        "scores_by_arm",
        "on_to_off",
        "betas",
        "precision_recall",
        "loss_curves",
    ),
)
