"""A summary as JSON. The manual describes each field."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from typing import Any

from ...explain.profile import warnings
from ...explain.profile.efficiency import Efficiency
from ...explain.profile.summary import Group, Queue, Summary, in_mpi, memory_of, queues_of
from ...model import QUEUES, ranks

SCHEMA = 1


def _queues(queues: Iterable[Queue]) -> dict[str, Any]:
    found = {queue.name: {"length": queue.length, "trend": queue.trend} for queue in queues}
    return {name: found.get(name) for name in QUEUES}


def _efficiency(figures: Efficiency) -> dict[str, Any]:
    return {
        "load_balance": round(figures.load_balance, 4),
        "communication": round(figures.communication, 4),
        "parallel": round(figures.load_balance * figures.communication, 4),
        "saved_by_balancing": round(figures.by_balancing, 4),
        "slowest_changes": figures.slowest_changes,
        "saved_by_balancing_steps": round(figures.by_balancing_steps, 4) if figures.slowest_changes else None,
    }


def _rank(summary: Summary, rank: int) -> dict[str, Any]:
    totals = summary.totals.ranks[rank]
    share, memory = in_mpi(summary.totals, [rank]), memory_of(summary.totals, [rank])
    return {
        "world_rank": rank,
        "host": totals.latest.host,
        "pid": totals.latest.pid,
        "samples": share.samples,
        "in_mpi": round(share.value, 4) if share.samples else None,
        "margin": round(share.margin, 4),
        "queues": _queues(queues_of(summary.totals, [rank])),
        "memory": memory._asdict() if memory else None,
        "cpus": ranks.spell_ranges(totals.latest.cpus, most=len(totals.latest.cpus)),
        "on_cpu": round(totals.running / totals.seconds, 4) if totals.seconds else None,
        "waiting_for_cpu": round(warnings.cpu_wait(totals), 4) if totals.seconds else None,
        "ended": totals.latest.ended,
    }


def _group(group: Group) -> dict[str, Any]:
    places = [
        {**dataclasses.asdict(place.site), "share": round(place.share, 4), "waits_for": place.peers}
        for place in group.places
    ]
    return {
        "ranks": group.ranks,
        "samples": group.in_mpi.samples,
        "in_mpi": round(group.in_mpi.value, 4),
        "margin": round(group.in_mpi.margin, 4),
        "places": places,
        "queues": _queues(group.queues),
        "memory": group.memory._asdict() if group.memory else None,
    }


def document(summary: Summary) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "seconds": round(summary.totals.seconds, 2),
        "state": summary.state,
        "headline": summary.headline,
        "culprits": summary.culprits,
        "gain": summary.gain,
        "efficiency": _efficiency(summary.efficiency) if summary.efficiency else None,
        "chains": summary.chains,
        "ranks": [_rank(summary, rank) for rank in sorted(summary.totals.ranks)],
        "groups": [_group(group) for group in summary.groups],
        "warnings": [{"kind": w.kind, "ranks": w.ranks, "message": w.message} for w in summary.warnings],
        "notes": summary.notes,
        "paused": round(summary.totals.paused, 6),
    }
