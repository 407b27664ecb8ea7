"""What the checks found."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Skip(Exception):
    """Raised by a check that cannot be made. The text says why."""


class Outcome(NamedTuple):
    """One check over all samples. `details` are the failures, or the reasons for skipping."""

    status: Literal["passed", "failed", "skipped"]
    samples: int = 0
    details: tuple[str, ...] = ()


class Report:
    """The `Outcome` of each check on one op, by the check's name."""

    def __init__(self, op: str, package: str, outcomes: dict[str, Outcome]) -> None:
        self.op, self.package, self.outcomes = op, package, outcomes

    def _having(self, status: str) -> list[str]:
        return [name for name, outcome in self.outcomes.items() if outcome.status == status]

    @property
    def passed(self) -> list[str]:
        """The names of the checks that passed."""
        return self._having("passed")

    @property
    def failed(self) -> list[str]:
        """The names of the checks that failed."""
        return self._having("failed")

    @property
    def skipped(self) -> list[str]:
        """The names of the checks that were skipped."""
        return self._having("skipped")

    def __str__(self) -> str:
        lines = [f"{self.op} (from {self.package})"]
        for name, (status, samples, details) in self.outcomes.items():
            if status == "failed":
                lines.append(f"  FAILED   {name}")
                lines += [f"    {line}" for detail in details[:3] for line in detail.splitlines()]
                lines += [f"    ... and {len(details) - 3} more"] * (len(details) > 3)
            else:
                note = f"{samples} samples" if status == "passed" else "; ".join(details)
                lines.append(f"  {status:8} {name}: {note}")
        return "\n".join(lines)
