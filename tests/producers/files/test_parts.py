from zoneinfo import ZoneInfo

import pytest

from racksense.errors import InputError
from racksense.producers.files import ReadOptions
from racksense.producers.files.imported import open_imports
from racksense.times import iso


@pytest.fixture
def sheet(tmp_path):
    def sheet(content, **options):
        path = tmp_path / "sheet"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_imports([path], ReadOptions(**options)) as imports:
            return list(imports)

    return sheet


def test_a_sheet_as_a_spreadsheet_saves_it(sheet):
    text = (
        "Repairs, first quarter;;;;;\r\n;;;;;\r\nDate replaced;Node;Component;Qty;Done by;Cause\r\n"
        '03.02.2026;n01; Lüfter  A ;2,0;tech-01;"loud;\r\nthen stopped"\r\n;;;;;\r\n'
        "4.2.26;n02;PSU;;;\r\nTotal;;;3;;\r\n"
    )
    for encoding in ("cp1252", "utf-16", "utf-8-sig"):
        assert [
            (iso(row.time_ms)[:10], row.host, row.part, row.quantity, row.technician, row.reason)
            for row in sheet(text.encode(encoding))
        ] == [
            ("2026-02-03", "n01", "lüfter a", 2, "tech-01", "loud; then stopped"),
            ("2026-02-04", "n02", "psu", 1, "", ""),
        ]


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        *((day, "03-13T00:00") for day in ("2026-03-13", "20260313", "13/03/2026", "3/13/26", "46094")),
        *((day, "03-13T00:00") for day in ("13.03.2026", "13-Mar-26", '"March 13, 2026"', "2026.03.13")),
        *((moment, "03-12T21:00") for moment in ("2026-03-13 06:00", "46094.25", "1773349200")),
    ],
)
def test_a_date_stays_its_day_and_a_time_follows_the_zone(sheet, cell, time):
    (row,) = sheet(f"date,host,part\n{cell},n01,fan\n", timezone=ZoneInfo("Asia/Tokyo"))
    assert iso(row.time_ms)[:16] == f"2026-{time}"


def test_a_later_row_settles_the_order_of_day_and_month(sheet):
    rows = sheet("date,host,part\n02/03/2026,n01,fan\n25/03/2026,n01,fan\n")
    assert [iso(row.time_ms)[:10] for row in rows] == ["2026-03-02", "2026-03-25"]


def test_a_row_keeps_its_id_through_corrections_and_its_twin_has_another(sheet):
    first, twin = sheet("date,host,part,qty\n2026-03-01,n01,Power supply,1\n2026-03-01,n01,Power supply,1\n")
    _, corrected = sheet("date,host,part,qty\n2026-02-01,n02,fan,1\n2026-03-01 10:00,N01,POWERSUPPLY,2\n")
    assert first.id == corrected.id != twin.id


@pytest.mark.parametrize(
    ("title", "cell", "days"),
    [
        ("Lead time", "10", 10),
        ("Lead time (weeks)", "6", 42),
        ("lead_time_weeks", "1.5", 10.5),
        ("LeadTimeWeeks", "3 days", 3),
        ("lead time", "4-6 wks", 42),
        ("lead time", "2w", 14),
        ("lead time", "2 months", 60),
        ("Lead time (business days)", "10", 14),
        ("lead time", "TBD", None),
    ],
)
def test_lead_times(sheet, title, cell, days):
    (row,) = sheet(f"Part\tOn hand\t{title}\nfan\t1,200\t{cell}\n")
    assert (row.stock, row.lead_time_days) == (1200, days)


def test_technicians(sheet):
    rows = sheet('Name,Skill,Site\ntech-01,GPU,C1\ntech-01,"Power / cooling",c2\ntech-02,network,All\n')
    assert [(row.technician, row.skills, row.sites) for row in rows] == [
        ("tech-01", ["gpu", "power", "cooling"], ["c1", "c2"]),
        ("tech-02", ["network"], []),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("date,host,part\n02/03/2026,n01,fan\n", "row 2: .*--date-order"),
        ("date,host,part\n2026-03-01,n01,fan\nsoon,n01,fan\n", "row 3: the date 'soon' is not a day"),
        ("date,host,part\n2026-03-01,n01,\n", "row 2: it names no part"),
        ('date,host,part\n2026-03-01,n01,"fan\n2026-03-02,n02,fan\n', "quotation mark is not closed"),
        ("part,stock\nfan,-1\ngpu,1.5\n", "(?s)row 2: the stock '-1'.*row 3: the stock '1.5'"),
        ('part,stock\nfan,"1,000"\n', "may be 1 or 1000; pass --decimal"),
        ("part,stock\nfan,1,200\n", "3 cells where the header has 2"),
        ("part,stock\nfan,1\nFan,2\n", "rows 2 and 3 differ about 'fan'"),
        ("part,lead time\nfan,3 ages\n", "not in days, weeks or months"),
        ("date,part,quantity\n2026-03-01,fan,1\n", "a sheet with date, host and part"),
        ("time,gpu,temperature.gpu\n2026-03-01T00:00:00Z,0,50\n", "Telemetry is for `racksense replay`"),
        (b"PK\x03\x04", "save it as CSV"),
        ("[ 1.000000] eth0: link is up\n", "pass --host"),
    ],
)
def test_refusals_name_the_cause(sheet, content, cause):
    with pytest.raises(InputError, match=cause):
        sheet(content)
