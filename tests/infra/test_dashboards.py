import json
import re

import pytest

from racksense.config.history import HistoryConfig
from racksense.sinks.history import History
from tests.infra.dashboards import CHOSEN, DASHBOARDS, fleet_records, with_macros, with_variables

PANELS = {
    f"{name}: {panel['title']}": panel for name in sorted(DASHBOARDS) for panel in DASHBOARDS[name]["panels"]
}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    with History.open(HistoryConfig(), tmp_path_factory.mktemp("dashboards")) as history:
        history.load("fleet", 0, 0, fleet_records())
        history.flush()
        yield lambda sql: history.free_sql(with_macros(with_variables(sql)))


@pytest.mark.parametrize("title", PANELS)
def test_a_panel_has_values_to_show(ask, title):
    for target in PANELS[title]["targets"]:
        columns, rows = ask(target["rawSql"])
        assert rows
        if PANELS[title]["type"] == "timeseries":  # Grafana needs rising times.
            assert [row[0] for row in rows] == sorted(row[0] for row in rows)
            assert all(any(value is not None for value in column) for column in zip(*rows, strict=True))
        for override in PANELS[title]["fieldConfig"]["overrides"]:
            assert override["matcher"]["options"] in columns


def test_the_fleet_is_counted_right(ask):
    def only_row(title):
        columns, (row,) = ask(PANELS[title]["targets"][0]["rawSql"])
        return dict(zip(columns, row, strict=True))

    statuses = only_row("fleet: GPUs and MIG instances by status")
    assert (sum(statuses.values()), statuses["critical"]) == (16, 1)
    assert only_row("fleet: Open incidents") == {"incidents": 1}
    assert only_row("fleet: GPUs in trouble").items() >= {"host": "n01", "index": 2}.items()


@pytest.mark.parametrize("name", sorted(DASHBOARDS))
def test_variables_offer_the_fleet_and_links_lead_somewhere(ask, name):
    variables, text = DASHBOARDS[name]["templating"]["list"], json.dumps(DASHBOARDS[name])
    for variable in variables:
        assert (CHOSEN[variable["name"]],) in ask(variable["query"]).rows
    assert set(re.findall(r"\$\{([a-z]\w*)", text)) == {variable["name"] for variable in variables}
    assert set(re.findall(r"/d/([\w-]+)", text)) <= {each["uid"] for each in DASHBOARDS.values()}
