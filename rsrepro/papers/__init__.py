"""What each paper prints, claims and prescribes. Data, not logic."""

from rsrepro.papers import ladder, vr_centernet, vr_centernet_modules

TABLES = {
    table.target: table
    for table in [vr_centernet.TABLE3, vr_centernet_modules.TABLE4, ladder.LADDER]
}
