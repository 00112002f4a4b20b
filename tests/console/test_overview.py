"""The overview, the explorer and search, on the demo's fleet."""

import re

from playwright.sync_api import expect


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def drawn_map(page):
    honeycomb = page.get_by_role("application", name="GPU map")
    expect(honeycomb).to_have_attribute("data-cells", re.compile(r"\d{3}"))
    expect(page.locator("[aria-busy]")).to_have_count(0)
    return honeycomb


def walk_to(page, text):
    """Presses N until the tooltip has the text."""
    drawn_map(page).focus()
    for _ in range(200):
        page.keyboard.press("n")
        if re.search(text, page.get_by_role("tooltip").inner_text(), re.DOTALL):
            return
    raise AssertionError(f"no troubled GPU's tooltip has {text}")


def cursor(page):
    box = page.locator(".honeycomb-cursor").bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def colour_under_cursor(page):
    return page.locator(".honeycomb canvas").evaluate(
        """(canvas, [x, y]) => {
            const { left, top } = canvas.getBoundingClientRect();
            return [...canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data];
        }""",
        list(cursor(page)),
    )


def test_from_the_overview_to_a_faulty_gpu(page, demo):
    gpu = demo.hot_gpu
    page.goto("/")
    expect(region(page, "GPUs by status").get_by_role("button", name="Power capped")).to_have_text(
        re.compile("[1-9]")
    )
    walk_to(page, f"{gpu.host} · GPU {gpu.index}")
    place = cursor(page)
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("tooltip")).to_contain_text(f"{gpu.host} · GPU {gpu.index - 1}")
    page.mouse.move(*place)
    expect(page.get_by_role("tooltip")).to_contain_text(
        re.compile(f"GPU {gpu.index}(Critical|Warning): .*too hot")
    )
    page.mouse.click(*place)

    expect(page).to_have_url(f"/explore/gpu/{gpu.id}")
    expect(region(page, "Status")).to_contain_text(re.compile("too hot.*Raised rules.*°C.*Open incidents"))
    expect(
        region(page, "Among its peers").get_by_role("row", name=re.compile("^Temperature"))
    ).to_be_visible()
    expect(region(page, "Correlation")).to_contain_text(re.compile(r"r = -?\d"))
    expect(region(page, "Temperature").locator(".js-line").first).to_be_attached()
    page.get_by_role("button", name="3 h").click()
    expect(page).to_have_url(f"/explore/gpu/{gpu.id}?range=3h")
    page.get_by_role("heading").get_by_role("link", name=gpu.host).click()
    expect(page).to_have_url(f"/explore/host/{gpu.host}?range=3h")
    expect(region(page, "GPUs").get_by_role("row", name=f"GPU {gpu.index}")).to_contain_text("too hot")
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"GPU {gpu.index}")


def test_a_congested_rail_stands_out(page, demo):
    page.goto("/")
    page.get_by_label("Group by").select_option("rail")
    page.get_by_role("button", name="NIC traffic").click()
    expect(page).to_have_url("/?group=rail&colour=nic")
    slow = region(page, "GPU map").get_by_role("button", name="slower").first
    expect(slow).to_contain_text("Stripe 1 rail 3")
    slow.click()
    expect(page.get_by_role("tooltip")).to_contain_text(
        re.compile(f"GPU 3.*Gb/s.*Congestion.*{demo.congested_leaf}")
    )
    slow_colour = colour_under_cursor(page)
    for _ in range(4):
        page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("tooltip")).not_to_contain_text("rail 3")
    assert (
        sum(abs(one - other) for one, other in zip(slow_colour, colour_under_cursor(page), strict=True)) > 60
    )


def test_sliding_back_to_a_resolved_incident(page, demo):
    page.goto("/?span=3h")
    cooling = region(page, "Open incidents").get_by_role(
        "link", name=re.compile(f"Cooling.*{demo.uncooled_rack}")
    )
    drawn_map(page)
    expect(cooling).to_have_count(0)
    bar = page.get_by_title(re.compile(f"^Cooling.*{demo.uncooled_rack}")).bounding_box()
    slider = page.get_by_role("slider", name="Time")
    track = slider.bounding_box()
    page.mouse.move(track["x"] + track["width"] - 7, y := track["y"] + track["height"] / 2)
    page.mouse.down()
    page.mouse.move(bar["x"] + bar["width"] / 2, y, steps=3)
    page.mouse.up()
    expect(cooling).to_be_visible()

    page.reload()  # The address alone holds the moment.
    expect(cooling).to_be_visible()
    walk_to(page, f"rack {demo.uncooled_rack}.*Cooling")
    slider.press("End")
    expect(page).to_have_url("/?span=3h")
    expect(cooling).to_have_count(0)
