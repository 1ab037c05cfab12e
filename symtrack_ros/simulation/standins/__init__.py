"""Stand-ins for autopilots, written from their makers' documents and sources.

They share no conversion with `autopilots`, where a sign error would then cancel.
"""
