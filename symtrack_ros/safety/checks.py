"""The checks that need no hands. Arming requires every one."""

import itertools
import math
import statistics

from symtrack_ros.autopilots.link import Finding, Link
from symtrack_ros.control.metadata import PolicyInfo
from symtrack_ros.geometry import UP
from symtrack_ros.safety.odometry import STALE, OdometryFilter
from symtrack_ros.safety.scatter import noise_findings
from symtrack_ros.safety.settings import Safeguards

WINDOW = 1.0  # s of odometry that is judged
LEAST_RATE, LEAST_POSE_RATE = 28.0, 48.0  # Hz; with only poses, rates must be derived from them
_MOST_TILT = math.radians(12.0)


def automatic_checks(
    link: Link, odometer: OdometryFilter, info: PolicyInfo, now: float
) -> list[Finding]:
    findings, vehicle = link.findings(), info.vehicle
    if problem := info.fallback_problem():
        findings.append(Finding("policy", False, *problem.rsplit(": ", 1)))
    if link.armed:
        remedy = "Land and disarm it: a vehicle that is already armed is never taken over"
        findings.append(Finding("autopilot", False, "armed", remedy))
    if link.supplies_odometry:
        fault = link.estimator_fault(now)
        remedy = "Give the autopilot GNSS or vision and let it settle; or fly on a pose topic"
        findings.append(Finding("autopilot's estimator", not fault, fault or "aided", remedy))
    recent = [each for each in odometer.arrivals if each.time > now - WINDOW]
    if not (recent and odometer.state):
        seen = (
            f"none is usable, and {odometer.rejected} were rejected"
            if odometer.rejected
            else "none"
        )
        remedy = (
            "Check that the source has a position and a finite pose, and that its stamps advance"
        )
        return [*findings, Finding("odometry", False, seen, remedy)]

    times, state = [now - WINDOW, *(each.time for each in recent), now], odometer.state
    gap = max(later - earlier for earlier, later in itertools.pairwise(times))
    least = LEAST_POSE_RATE if odometer.velocity.derived or odometer.rate.derived else LEAST_RATE
    least = min(least, 0.9 * vehicle.control_rate)
    latency = (link.round_trip or 0.0) + statistics.median(each.lateness for each in recent)
    speed = math.dist(recent[0].state.position, recent[-1].state.position) / WINDOW
    most_latency = max(1.5 * vehicle.delay, 0.015)
    findings += [
        Finding(
            "odometry rate",
            len(recent) >= least * WINDOW and gap <= STALE,
            f"{len(recent) / WINDOW:.0f} Hz, with gaps of up to {1e3 * gap:.0f} ms",
            f"It needs {least:.0f} Hz and no gap over {1e3 * STALE:.0f} ms, and is best at "
            f"{vehicle.control_rate:g} Hz: raise the source's rate, or the link's baud rate",
        ),
        Finding(
            "latency",
            latency <= most_latency,
            f"{1e3 * latency:.0f} ms, for a vehicle file's delay of {1e3 * vehicle.delay:.0f} ms",
            "Use a quicker link, or raise `delay` in the vehicle file and train again",
        ),
        Finding(
            "odometry is live",
            recent[0].state.position != recent[-1].state.position,
            f"it moved {1e3 * speed * WINDOW:.1g} mm",
            "A position that never changes at all is frozen: check that the body is being tracked",
        ),
        *noise_findings(recent),
        *convention_findings(odometer),
        Finding(
            "at rest",
            speed < 0.1,
            f"{speed:.2f} m/s",
            "Put it down, and let its estimator settle",
        ),
    ]
    if vehicle.gravity:
        up = state.attitude.matrix().project(UP)
        tilt = math.acos(max(min(up.z, 1.0), -1.0))
        remedy = "Stand it level. If it is, the odometry must have z up in both world and body"
        findings.append(
            Finding("level", tilt < _MOST_TILT, f"tilted {math.degrees(tilt):.0f}°", remedy)
        )
        if link.own:
            apart = math.dist(up, link.own.attitude.matrix().project(UP))
            seen = f"{math.degrees(apart):.0f}° from the autopilot's"
            remedy = "Define the tracked body with the autopilot's axes: x forward, y left, z up"
            findings.append(Finding("tilt", apart < 0.5 * _MOST_TILT, seen, remedy))
    return findings


def convention_findings(odometer: OdometryFilter) -> list[Finding]:
    remedies = {
        "velocity": "Declare its frame with twist: body or world; or none, to derive it",
        "rate": "It must be in rad/s about FLU axes; or set rates false, to derive it",
    }
    findings = []
    for name, channel in ("velocity", odometer.velocity), ("rate", odometer.rate):
        seen = "derived from the poses" if channel.derived else "nothing contradicts it"
        seen = "it contradicts the poses" if channel.wrong else seen
        findings.append(
            Finding(
                f"odometry's {name}", not channel.wrong, seen, f"{remedies[name]}. Then restart"
            )
        )
    return findings


def place_findings(
    link: Link, odometer: OdometryFilter, safeguards: Safeguards, climb: float
) -> list[Finding]:
    if not odometer.state:
        return []
    here = odometer.state.position
    inside = safeguards.inside(here) and safeguards.inside(here + UP * climb)
    seen = f"it is at {here.x:.2f}, {here.y:.2f}, {here.z:.2f}, and would climb {climb:g} m"
    remedy = (
        f"Move it, or the fence from {list(safeguards.fence_min)} to {list(safeguards.fence_max)}"
    )
    findings = [Finding("geofence", inside, seen, remedy)]
    if climb and not link.has_pilot:  # it cannot say whether something else is flying it
        remedy = (
            "Arming would drop a vehicle that is hovering. If it stands so high, raise max_ground"
        )
        findings.append(
            Finding(
                "on the ground", here.z <= safeguards.max_ground, f"z is {here.z:.2f} m", remedy
            )
        )
    return findings
