import numpy as np
import pytest
from helpers import made_up_record

from rsrepro.metrics.ap import curve
from rsrepro.metrics.matching import Matches
from rsrepro.metrics.scores import resample_weights
from rsrepro.papers.claims import Count, Difference, Ratio, Score, Tie
from rsrepro.report.intervals import interval
from rsrepro.report.verdicts import judge

GAIN = Difference("b beats a", "ap50", "b", "a", printed=2.0)


def records(gains, base=70.0):
    return [
        made_up_record(arm, seed, base + seed + gain * (arm == "b"))
        for seed, gain in enumerate(gains)
        for arm in "ab"
    ]


def simulated_study(rng, images, seeds, effect, seed_spread, image_spread, weights=None):
    """The AP differences, (seeds, resamples), of two simulated detectors on fresh test images.

    Images vary in their number of objects, their difficulty, and how much they favour the second
    arm. Each run has its own skill, and its own luck on each object.
    """
    owner = np.repeat(np.arange(images), rng.geometric(0.45, images))
    ease = rng.normal(1.2, 1, images)[owner] + rng.normal(0, 1, len(owner))
    favour = effect + rng.normal(0, image_spread, images)[owner]
    image = np.concatenate([owner, np.arange(images)])  # And a false alarm in each image.
    alarms = rng.normal(-1, 1, images)

    def ap(advantage, skill):
        quality = ease + advantage + skill + rng.normal(0, 0.3, len(owner))
        order = np.argsort(-np.concatenate([quality, alarms]))
        iou = np.concatenate([quality > 0, np.zeros(images)])[order]
        counted = np.ones(len(image), bool)
        matches = Matches(
            None, image[order], order, iou, counted, None, owner, counted[: len(owner)]
        )
        return 100 * curve(matches, 0.5, weights).all_point()

    # Evenly spread skills give the expected difference; a study draws its few at random.
    skills = rng.normal(0, seed_spread, (seeds, 2))
    if weights is None:
        skills[:, 1] = skills[:, 0]
    return np.array([ap(favour, second) - ap(0, first) for first, second in skills])


@pytest.mark.parametrize(
    ("seed_spread", "image_spread"),
    [(0.3, 0), (0.1, 0.5), (0.03, 1), (0, 1.5)],
    ids=["seeds dominate", "both matter", "images dominate", "images alone"],
)
def test_three_seeds_cover_the_truth_at_least_93_percent_of_the_time(
    rng, seed_spread, image_spread
):
    world = {"effect": 0.2, "seed_spread": seed_spread, "image_spread": image_spread}
    truth = np.mean([simulated_study(rng, 10_000, 1, **world) for _ in range(60)])
    weights = np.vstack([np.ones(100), resample_weights(100, count=100)])
    studies = [simulated_study(rng, 100, 3, **world, weights=weights) for _ in range(600)]
    spans = [interval(study[:, 0], study[:, 1:]) for study in studies]
    coverage = np.mean([span.low <= truth <= span.high for span in spans])
    print(f"coverage {coverage:.1%} of a true difference of {truth:.2f}")
    assert 0.93 <= coverage < 1


def test_a_clear_effect_is_detected(rng):
    world = {"effect": 0.55, "seed_spread": 0.04, "image_spread": 0.3}
    weights = np.vstack([np.ones(232), resample_weights(232, count=100)])
    studies = [simulated_study(rng, 232, 3, **world, weights=weights) for _ in range(200)]
    power = np.mean([interval(study[:, 0], study[:, 1:]).low > 0 for study in studies])
    print(f"detected {power:.1%} of a difference of {np.mean(studies):.2f}")
    assert power >= 0.9


def test_the_interval_by_hand():
    # Seeds: s = 1, so 4.3027 / √3 = 2.4841. Resamples: s = √2, so 1.96·√2 = 2.7718.
    span = interval(np.array([1.0, 2, 3]), np.array([[0.0, 2], [1, 3], [2, 4]]))
    assert span == pytest.approx((2, 3.7221), abs=1e-4)


@pytest.mark.parametrize(
    ("claim", "gains", "verdict", "inside"),
    [
        (GAIN, [2, 2.1, 1.9], "supported", True),
        (GAIN, [5, 5.1, 4.9], "supported", False),
        (GAIN, [-5, -5.1, -4.9], "contradicted", False),
        (GAIN, [1, 2, 3], "inconclusive", True),
        (GAIN, [0, 0, 0], "inconclusive", False),
        (GAIN, [5, 5.1], "no verdict", None),
        (Difference("", "ap50", "b", "a", sign=-1), [-5, -5.1, -4.9], "supported", None),
        (Difference("", "ap50", "b", "a", printed=-5), [5, 5.1, 4.9], "contradicted", False),
        (Ratio("", "ap50", "b", "a", 1.2), [14, 14, 14.6], "supported", True),
        (Ratio("", "ap50", "b", "a", 138), [-7, -7, -7], "contradicted", False),
        (Tie("", "ap50", "b", "a", margin=1), [0.1, 0, 0.2], "supported", None),
        (Tie("", "ap50", "b", "a", margin=1), [0, 1, 2], "inconclusive", None),
        (Tie("", "ap50", "b", "a", margin=1), [5, 5.1, 4.9], "contradicted", None),
        (Count("", "parameters", "a", 7.3e6, margin=5e4), [0], "supported", None),
        (Count("", "parameters", "a", 30.8e6, margin=5e4), [0], "contradicted", None),
        (Count("", "parameters", "a", 7.3, margin=0.05, unit=1e6), [0], "supported", None),
        (Count("", "parameters", "a", 7.3e6, 5e4, other="b"), [0], "contradicted", None),
        (Score("", "ap50", "a", 60), [0, 0, 0], "no verdict", None),
    ],
)
def test_verdicts(claim, gains, verdict, inside):
    finding = judge(claim, records(gains), "indicative")
    assert (finding.verdict, finding.printed_inside) == (verdict, inside)


def test_an_inconclusive_claim_says_what_could_have_been_shown():
    assert judge(GAIN, records([1, 2, 3]), "indicative").detectable == pytest.approx(2.4841, 1e-4)


def test_test_images_widen_the_interval_even_when_seeds_agree():
    noisy = [made_up_record("b", seed, 72.0 + seed, resampled_by=(-3, 3)) for seed in range(3)]
    assert judge(GAIN, records([2, 2, 2])[::2] + noisy, "indicative").verdict == "inconclusive"


def test_only_a_replication_judges_a_score_and_a_demo_judges_nothing():
    runs = records([5, 5, 5])
    verdicts = [judge(Score("", "ap50", "a", p), runs, "replication").verdict for p in (60, 71, 80)]
    assert verdicts == ["supported", "inconclusive", "contradicted"]
    assert judge(GAIN, runs, "demo").verdict == "no verdict"


def test_a_claim_on_a_class_that_the_data_lacks_says_so():
    records = [made_up_record(arm, 0, 50) for arm in "ab"]
    finding = judge(Difference("", "ap50/harbor", "a", "b"), records, "indicative")
    assert finding.reason == "these runs have no ap50/harbor"


def test_a_run_that_did_not_learn_is_not_compared():
    finding = judge(GAIN, records([5, 5, -71.5]), "indicative")
    assert (finding.verdict, finding.measured) == ("no verdict", 5)
