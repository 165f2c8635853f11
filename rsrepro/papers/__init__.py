"""What each paper prints, claims and prescribes. Data, not logic."""

from rsrepro.papers import (
    balance_factor,
    dsconv_cbam,
    ladder,
    sk_yolov3,
    vr_centernet,
    vr_centernet_modules,
    vr_centernet_rivals,
)

TABLES = {
    table.target: table
    for table in [
        vr_centernet_rivals.TABLE1,
        vr_centernet_rivals.TABLE2,
        vr_centernet.TABLE3,
        vr_centernet_modules.TABLE4,
        dsconv_cbam.DSCONV_CBAM,
        sk_yolov3.SK_YOLOV3,
        balance_factor.BALANCE_FACTOR,
        ladder.LADDER,
    ]
}
