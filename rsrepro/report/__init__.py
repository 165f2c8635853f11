"""From run records to intervals, verdicts, figures and pages. Needs no data or weights."""
