"""Incidents, actions, racks and power: what a person on call reads, and the buttons that they press."""

import re

from playwright.sync_api import expect

from tests.console.test_fabric import region


def confirm(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def open_incident(demo, culprit):
    (incident,) = demo.api.get("/incidents", params={"culprit": culprit, "open": True}).json()["items"]
    return incident


def test_an_incident_shows_its_story_evidence_and_ticket_and_is_acknowledged_and_silenced(page, demo):
    gpu = demo.hot_gpu
    incident = open_incident(demo, f"gpu/{gpu.id}")
    page.goto("/incidents")
    region(page, "Open").get_by_role("link", name=incident["summary"]).click()
    expect(region(page, "What to do")).to_contain_text("Compare it with the other GPUs")
    expect(region(page, "Timeline")).to_contain_text(re.compile("Opened.*Onset", re.DOTALL))
    expect(region(page, "Affected GPUs").get_by_role("row", name=gpu.host)).to_have_count(1)
    expect(region(page, "Ticket")).to_contain_text("Delivered")
    expect(region(page, "Ticket").get_by_role("link")).to_have_attribute(
        "href", open_incident(demo, f"gpu/{gpu.id}")["ticket_url"]
    )
    heat = page.get_by_role("img", name="GPU temperature")
    expect(heat.locator(".scatterlayer .trace")).to_have_count(8)
    peaks = heat.locator(".plot").evaluate("plot => plot.data.map(each => [each.name, Math.max(...each.y)])")
    assert [name for name, celsius in peaks if celsius >= 85] == [f"GPU {gpu.index}"]

    page.get_by_role("button", name="Acknowledge").click()
    page.get_by_label("Note").fill("on my way")
    confirm(page, "Acknowledge")
    expect(region(page, "Timeline")).to_contain_text("on my way")
    expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)

    page.get_by_role("button", name="Silence…").click()
    page.get_by_label("Scope").select_option(f"host/{gpu.host}")
    confirm(page, "Silence")
    expect(region(page, "Silences")).to_contain_text(f"Host {gpu.host}: GPU overheat")
    (silence,) = demo.api.get("/silences").json()["items"]
    assert (silence["scope"], silence["causes"]) == (f"host/{gpu.host}", ["gpu_overheat"])
    region(page, "Silences").get_by_role("button", name="End").click()
    confirm(page, "End silence")
    expect(region(page, "Silences")).to_be_hidden()


def test_a_degraded_rack_shows_its_faulty_tray_and_its_odd_firmware(page, demo):
    page.goto("/racks")
    expect(region(page, "Reservations").get_by_role("row", name=demo.reservation)).to_contain_text("68 / 72")
    region(page, "Trays").get_by_role("link", name=re.compile(f"{demo.nvl72_domain}.*Degraded")).click()
    trays = region(page, "Trays").get_by_role("listitem")
    expect(trays).to_have_count(27)
    expect(trays.filter(has_text="Faulty")).to_contain_text(demo.lost_gpu.host)
    expect(region(page, "Firmware").get_by_role("row", name="Differs")).to_contain_text(demo.odd_tray)
    region(page, "Feeds").get_by_role("link").first.click()
    expect(page.get_by_role("img", name="Breaker current").locator(".scatterlayer .trace")).to_have_count(2)
    guarded = region(page, "Thermal guard").get_by_role("row", name=demo.guarded_gpu.id[:12])
    expect(guarded).to_contain_text(re.compile("^Tier 2.*power limit"))


def test_an_approved_action_is_done(page, demo):
    (action,) = demo.api.get("/actions", params={"state": "proposed"}).json()["items"]
    page.goto("/actions")
    waiting = region(page, "Awaiting approval").get_by_role("listitem").filter(has_text=action["summary"])
    waiting.get_by_role("button", name="Approve").click()
    confirm(page, "Approve")
    row = region(page, "Advice and history").locator(f"tr[data-key='{action['id']}']")
    expect(row).to_contain_text("Done")
    row.get_by_role("link").click()
    expect(region(page, "Timeline")).to_contain_text(re.compile("Done.*Approved.*Proposed", re.DOTALL))


def test_a_rack_turns_unknown_when_its_state_can_no_longer_be_had(page, demo, problems):
    page.goto("/racks")
    rack = region(page, "Trays").get_by_role("link", name=demo.nvl72_domain)
    expect(rack).to_contain_text("68/72")
    page.route("**/api/v1/racks?*", lambda route: route.fulfill(status=503, json={"error": "Kafka is away"}))
    expect(rack).to_contain_text(re.compile("Unknown0/72.*Kafka is away"))
    page.close()
    assert problems and all("503" in problem for problem in problems)
    problems.clear()
