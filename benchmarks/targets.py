"""Targets, of which some are out of reach. A benchmark asserts what holds, and records how far it got."""


def record(results, what, measured, target):
    """Add a row to the table of targets that is printed last. docs/performance.md says what stands in the way."""
    results["targets"].append(
        {
            "what": what,
            "measured": float(measured),
            "target": target,
            "status": "met" if measured >= target else "MISSED",
        }
    )
