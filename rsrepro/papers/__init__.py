"""What each paper prints, claims and prescribes. Data, not logic."""

from rsrepro.papers import vr_centernet

TABLES = {table.target: table for table in [vr_centernet.TABLE3]}
