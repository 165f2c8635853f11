"""`python -m rsrepro`, for a checkout that is not installed."""

from rsrepro.cli import main

main()
