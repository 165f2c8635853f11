"""What each paper prints, claims and prescribes. Data, not logic."""

from rsrepro.papers import ladder, vr_centernet

TABLES = {table.target: table for table in [vr_centernet.TABLE3, ladder.LADDER]}
