"""The fabric page, on the demo's fleet."""

import re
from datetime import datetime, timedelta

from playwright.sync_api import expect


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def leaf(page, name):
    return region(page, "Topology").get_by_role("button", name=re.compile(f"^{name},"))


def test_the_congested_rail_stands_out_and_leads_to_who_sends_pause_frames(page, demo):
    # Just before the demo went live, since another test cures this congestion.
    (incident,) = demo.api.get("/incidents", params={"culprit": f"leaf/{demo.congested_leaf}"}).json()[
        "items"
    ]
    page.goto(f"/fabric?at={datetime.fromisoformat(incident['since']) + timedelta(minutes=12):%FT%TZ}")
    congested = region(page, "Topology").get_by_role("button", name="Congestion")
    expect(congested).to_have_accessible_name(re.compile(f"^{demo.congested_leaf}, stripe 1, rail 3,"))
    first = region(page, "Who sends pause frames").get_by_role("listitem").first
    expect(first).to_contain_text(re.compile(f"{demo.congested_leaf}.*They start here"))
    intent = region(page, "Cabling and BGP against intent")
    expect(intent.get_by_role("row", name=f"BGP down {demo.unrouted_leaf}")).to_be_visible()
    expect(intent.get_by_role("row", name="Miscabled")).to_have_count(len(demo.swapped_nics))

    page.get_by_role("button", name="Pause frames").click()
    expect(region(page, "Topology").locator(".topology-leaves .heat-4")).to_have_attribute(
        "data-switch", demo.congested_leaf
    )
    leaf(page, "leaf1-2").focus()
    page.keyboard.press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(f"colour=pauses&switch={demo.congested_leaf}$"))
    expect(region(page, "Switch").get_by_role("link", name="n01 mlx5_3")).to_be_visible()
    expect(region(page, "The tuners' steps")).to_contain_text(f"ECN window of {demo.congested_leaf}")


def test_the_slider_goes_back_to_a_congestion_that_is_over(page, demo):
    page.goto("/fabric?span=3h")
    expect(leaf(page, demo.mended_leaf)).not_to_have_accessible_name(re.compile("Congestion"))
    page.locator(".slider").get_by_title(re.compile(f"Congestion.*{demo.mended_leaf}")).click()
    expect(leaf(page, demo.mended_leaf)).to_have_accessible_name(re.compile("Congestion"))
    expect(leaf(page, demo.congested_leaf)).not_to_have_accessible_name(re.compile("Congestion"))
    page.reload()
    expect(region(page, "Open incidents")).to_contain_text(demo.mended_leaf)
    page.get_by_role("slider", name="Time").press("End")
    expect(leaf(page, demo.congested_leaf)).to_have_accessible_name(re.compile("Congestion"))
    assert "at=" not in page.url
