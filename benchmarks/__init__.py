"""`make bench`: rsrepro beside its peers, on the same cores, data and scorer."""
