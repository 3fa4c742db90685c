"""Checks a report against what frameworks/programs/caches.py says of its KV caches."""

import json

from harness import ROOT

CACHES = ROOT / "test/frameworks/programs/caches.py"


def calls_on(report, device):
    return {one["name"]: one["calls"] for one in report["scopes"] if one["device"] == device}


def assert_caches(run):
    """Gives what the program said of each device."""
    said = json.loads(run.stdout.splitlines()[-1])
    devices = {device["device"]: device for device in run.sound()["devices"]}
    kinds = [finding["kind"] for finding in run.report["findings"]]
    assert ("layers_incomplete" in kinds) == ("thinned" in kinds)
    for name, right in said.items():
        ours = devices[name].get("kv_cache")
        if right is None:
            assert ours is None, name
            continue
        assert ours["bytes_per_token"] == right["rate"], name
        # A dynamic cache holds both copies of the tensors that it is adding to.
        assert right["bytes"] <= ours["peak"] <= right["bytes"] + 2 * right["tensor"], name
        if "layers" in run.report:
            assert ours["at_peak"] == devices[name]["by_type"].get("kv_cache", 0), name
    return list(said.values())
