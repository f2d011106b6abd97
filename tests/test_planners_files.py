"""A planner's tables, as people save them, and today's orders from them."""

import csv
import datetime
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from helpers import command
from networks import FIRST, SHOPS, demand, rows_of, shops, tree

import fastndp
from fastndp.support import cells

SOLD = demand(60) * np.array([100, 0.5])
ROWS = [list(row.values()) for row in rows_of(SOLD)]
UNITS = [row for row in ROWS if row[1] == "Köln" for _ in range(int(row[3]))]
REST = [[*row[:3], row[3] % 1 if row[1] == "Köln" else row[3]] for row in ROWS]
OVERLAP = [row for row in ROWS if "2023-01-09" <= row[0] <= "2023-01-14"]
HEADER = ["date", "site", "item", "quantity"]
STOCK = [
    {
        "site": site,
        "item": item,
        "on_hand": 30 if site == "depot" else 4,
        "due_1": 6 * (site != "007"),
    }
    for item in ("jam", "tea")
    for site in ("depot", "007", "Köln")
]

FORTNIGHT = rows_of(demand(14), 203)
WEEK = [row for row in FORTNIGHT if row["date"] < str(FIRST + 210)]


def text(rows=ROWS, header=HEADER, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([header, *rows])
    return file.getvalue()


def changed(column, change):
    return [[change(cell) if at == column else cell for at, cell in enumerate(row)] for row in ROWS]


def dated(form):
    return changed(0, lambda cell: datetime.date.fromisoformat(cell).strftime(form))


def german(number):
    return f"{number:,.1f}".translate(str.maketrans(",.", ".,"))


def read(content, folder, **keys):
    (folder / "sales.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    return fastndp.Network(sites=SHOPS, sales=folder / "sales.csv", **keys)


SAME = {
    "clean": text,
    "semicolons": lambda: text(changed(3, german), delimiter=";"),
    "thousands": lambda: text(changed(3, "{:,.2f}".format)),
    "windows": lambda: text().encode("cp1252"),
    "mark": lambda: text().encode("utf-8-sig"),
    "unicode text": lambda: text(delimiter="\t").encode("utf-16"),
    "headers": lambda: text(header=[" Date", "SITE ", "Item", "Quantity"]),
    "titles": lambda: "Sales, by site\n\n,,,\n" + text(),
    "empty rows": lambda: text([*ROWS[:9], [], ["", " ", "", ""], *ROWS[9:], []]),
    "unsorted": lambda: text(ROWS[::-1]),
    "returns": lambda: text(changed(3, lambda sold: sold + 2) + changed(3, lambda sold: -2)),
    "till receipts": lambda: text([[*row[:3], 1] for row in UNITS] + REST),
    "missing days": lambda: text([row for row in ROWS if row[3]]),
    "dropped zeros": lambda: text(changed(1, lambda site: site.lstrip("0").upper())),
    "typed items": lambda: text(ROWS + [[*row[:2], f"{row[2]}\u00a0", 0] for row in ROWS]),
    "day first": lambda: text(dated("%d/%m/%Y")),
    "month first": lambda: text(dated("%m/%d/%y")),
    "month names": lambda: text(dated("%d-%b-%Y")),
    "times": lambda: text(dated("%Y/%m/%d 13:30")),
    "more columns": lambda: text([[7, *row, ""] for row in ROWS], ["", *HEADER, "note"]),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_reads_as_the_clean_one(form, tmp_path):
    history = read(SAME[form](), tmp_path).sales
    assert history.items == ["jam", "tea"] and history.calendar.date(0) == FIRST
    np.testing.assert_array_equal(history.demand[::-1, :, 1:], SOLD)


def test_frames_workbooks_and_other_names(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["Day", "Shop", "SKU", "Units sold"])
    frame = frame.assign(Day=pd.to_datetime(frame["Day"]), Shop=frame["Shop"].astype("category"))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame(SHOPS).to_excel(book, sheet_name="Ours", index=False)
        book.sheets["Ours"].merge_cells("D3:D4")  # the shops' supplier
        frame.to_excel(book, sheet_name="2023", startrow=2)
    (tmp_path / "sales.csv.gz").write_bytes(gzip.compress(text().encode()))
    columns = {"date": "day", "site": "Shop", "item": "sku", "quantity": "Units sold"}
    clean = shops(SOLD, columns=columns).keys()
    for sites, sales in (
        (pd.DataFrame(SHOPS), frame),
        (pd.DataFrame(SHOPS).convert_dtypes(), frame.convert_dtypes()),
        (tmp_path / "book.xlsx", tmp_path / "book.xlsx"),
        (SHOPS, tmp_path / "sales.csv.gz"),
    ):
        assert fastndp.Network(sites=sites, sales=sales, columns=columns).keys() == clean


@pytest.mark.parametrize(
    ("dates", "period"),
    [
        (FIRST + 7 * np.delete(np.arange(40), 5), "week"),
        (FIRST + 14 * np.arange(40), "14 days"),
        (
            np.arange("2020-02", "2023-06", dtype="datetime64[M]").astype("datetime64[D]") - 1,
            "month",
        ),
        (np.busday_offset(FIRST, np.arange(30)), "day"),
    ],
)
def test_the_period_is_the_dates_spacing(dates, period):
    rows = [
        {"date": date, "site": site, "quantity": 3} for date in dates for site in ("007", "Köln")
    ]
    history = fastndp.Network(sites=SHOPS, sales=rows).sales
    assert (history.calendar.name, history.periods) == (period, 40)


def with_row(*row):
    return text([*ROWS[:3], [], row, *ROWS[3:]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            with_row("2023-01-05", "Koln", "tea", 1),
            "row 6: unknown site 'Koln'; did you mean 'Köln'",
        ),
        (with_row("2023-01-05", "07", "tea", 1), "row 6: unknown site '07'"),
        (with_row("2023-02-30", "007", "tea", 1), "row 6: date '2023-02-30' is not a date"),
        (with_row("2032-01-05", "007", "tea", 1), "row 6: date '2032-01-05' borders a gap"),
        (with_row("2023-01-05", "007", "tea", "n/a"), "row 6: quantity 'n/a' is not a number"),
        (with_row("2023-01-05", "007", "tea", ""), "row 6: its quantity is empty"),
        (with_row("2023-01-05", "007", "", 1), "row 6: its item is empty"),
        (with_row("2023-01-05", "007", "tea", 1, 5), "row 6: it has more cells"),
        (with_row("Total", "", "", 9), "row 6: date 'Total' is not a date"),
        (text(changed(3, lambda sold: f"{int(sold):,}")), "two ways: set model.decimal"),
        (
            text([row for row in dated("%d/%m/%Y") if row[0] < "13"]),
            "two ways: set model.date_order",
        ),
        (text([row for row in ROWS if row[1] == "007"]), "no row for the site 'Köln'"),
        (text(header=["date", "site", "Product", "quantity"]), "model.columns.item=Product"),
        (text(header=["date", "site", "item", "sold"]), "no column 'quantity'"),
        (text(ROWS + OVERLAP), "row 255: like every row from 2023-01-09 to 2023-01-14, it is"),
        (text(ROWS + [row for row in OVERLAP if row[1] == "007"]), "every row for '007' from"),
        (text(ROWS * 2), "2023-01-02 to 2023-03-02, it is there twice"),
        (text([]), "no rows"),
        (text() + '"open', "quote"),
        (b"PK\3\4\0\0\0\x81" * 9, "not text|no column"),
    ],
    ids=lambda each: each[:20] if len(each) < 80 else "",
)
def test_doubt_is_an_error_that_names_the_cause(content, message, tmp_path):
    with pytest.raises(fastndp.InputError, match=message):
        read(content, tmp_path)


def test_a_history_must_not_end_in_the_middle_of_a_day():
    rows = rows_of(np.vstack([demand(60, seed) for seed in range(5)]), items="abcdefghij")
    last = [row for row in rows if row["date"] == str(FIRST + 59)]
    morning = [row for row in rows if row not in last[2:]]
    with pytest.raises(fastndp.InputError, match="2023-03-02 its rows number 2, where about 20"):
        shops(sales=morning)
    assert shops(sales=[*morning, last[2] | {"quantity": 0}]).sales.periods == 60


@pytest.mark.parametrize("rate", [0.1, 1, 5])
def test_equal_receipts_that_pair_up_by_chance_are_sales(rate):
    for seed in range(10):
        sold = np.random.default_rng(seed).poisson(rate, (1, 400, 2))
        receipts = [row | {"quantity": 1} for row in rows_of(sold) for _ in range(row["quantity"])]
        assert shops(sales=receipts).sales.demand.sum() == sold.sum()


def test_a_mistyped_name_for_a_column_is_not_ignored(tmp_path):
    content = text(header=["date", "site", "Artikel", "quantity"])
    with pytest.raises(fastndp.InputError, match="'Artikel' the item"):
        read(content, tmp_path, columns={"item": "Artikl"})
    assert read(text(), tmp_path, columns={"item": ""}).items == [""]


def test_a_formulas_error_is_no_empty_cell(tmp_path):
    pd.DataFrame(SHOPS).assign(capacity=[9, "#DIV/0!", 9]).to_excel(tmp_path / "a.xlsx")
    with pytest.raises(fastndp.InputError, match=r"row 3: capacity .* is not a number"):
        shops(sites=tmp_path / "a.xlsx")


def test_a_week_out_of_step_is_named():
    rows = rows_of(demand(40), step=7)
    rows[8]["date"] = "2023-01-31"
    with pytest.raises(fastndp.InputError, match="row 9: date '2023-01-31' is out of step"):
        fastndp.Network(sites=SHOPS, sales=rows)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"plant": {"supplier": "c"}}, "cycle: .*plant → south"),
        ({"alone": {"supplier": "alone"}}, "cycle: alone → alone"),
        ({"a": {"supplier": "west"}}, "row 1: unknown supplier 'west'"),
        ({"b": {"site": "a"}}, "row 2: the site 'a' is listed twice"),
        ({"c": {"lead_time": 1.5}}, "row 4: lead_time '1.5' must be whole"),
        ({"c": {"lead_time": 10**6}}, "row 4: lead_time '1000000' must be from 0 to 100"),
        ({"c": {"holding_cost": None}}, "row 4: its holding_cost is empty"),
        ({"c": {"shortage_cost": None}}, "'c' has demand, so it needs a shortage_cost"),
        ({"c": {"capacty": 9}}, "is the column 'capacty' the capacity"),
    ],
)
def test_a_wrong_table_of_sites(changes, message):
    with pytest.raises(fastndp.InputError, match=message):
        tree(changes)


@pytest.mark.parametrize(
    ("cell", "readings"),
    [
        ("1 234,5", {",": 1234.5}),
        ("(3)", {".": -3, ",": -3}),
        ("$0.125", {".": 0.125}),
        ("1-2", {}),
        ("inf", {}),
    ],
)
def test_spellings_of_numbers(cell, readings):
    assert cells.numbers(cell) == readings


@pytest.fixture(scope="module")
def run():
    return fastndp.train(shops(), effort=0.3)


def quantities(orders):
    return [row["quantity"] for row in orders]


def test_decide_orders_what_the_backtest_did(run):
    longer = shops(sold := np.hstack([demand(), demand(210, seed=1)[:, 200:]]))
    trace, at = fastndp.simulate(longer, run.policy, paths=2), longer.state_names.index("period")
    for today, first in ((205, 200), (209, 150), (190, 189)):
        step = trace.states[0, :, at].tolist().index(today)
        stock = [
            {
                "site": site["site"],
                "item": item,
                "on_hand": state[slot],
                "due_1": state[slot + 1] * (slot != 2),
            }
            for item, state in zip(longer.items, trace.states[:, step], strict=True)
            for site, slot in zip(SHOPS, (0, 2, 3), strict=True)
        ]
        orders = run.decide(stock[::-1], rows_of(sold[:, first:today], first))
        assert quantities(orders) == trace.actions[:, step].ravel().tolist()
    expected = {"site": "007", "item": "jam", "quantity": trace.actions[0, step, 1]}
    assert orders[1] == expected | {"date": str(FIRST + today)}


def test_new_items_and_gaps(run, caplog):
    latest = rows_of(np.full((3, 3, 2), 40), 231, items=("tea", "jam", "new"))
    stock = [row | {"item": item, "on_hand": 0} for row in STOCK[:3] for item in ("new", "unsold")]
    new, unsold = np.reshape(quantities(run.decide(stock, latest)), (2, 3))
    assert 80 < new[0] < 1500 and not unsold.any() and "unsold" in caplog.text
    # A gap of four weeks is not taken for four weeks without sales.
    soon, late = (sum(quantities(run.decide(STOCK, rows_of(demand(3), at)))) for at in (203, 231))
    assert late == pytest.approx(soon, rel=0.2)


@pytest.mark.parametrize(
    ("stock", "sales", "message"),
    [
        ([*STOCK, STOCK[0] | {"site": "Bonn"}], None, "row 7: unknown site 'Bonn'"),
        (STOCK[:-1], None, "no row for the site 'Köln' and the item 'tea'"),
        ([*STOCK, STOCK[1]], None, "row 7: the stock of '007' is listed twice"),
        ([STOCK[1] | {"due_1": 2}, STOCK[0], STOCK[2]], None, "row 1: due_1 must be 0"),
        ([STOCK[0] | {"on_hand": -1}], None, "row 1: on_hand '-1' must not be negative"),
        ([{"site": "depot", "on_hand": 1, "Due in 1": 5}], None, "'Due in 1' the due_1"),
        ([{"site": "depot", "on_hand": 1}], None, "names no item"),
        (STOCK, rows_of(demand(7)[:1], 200), "no row for the item 'jam'"),
        (STOCK, rows_of(demand(7)[..., :1], 200), "no row for the site 'Köln'"),
        (STOCK, [*WEEK, WEEK[0] | {"date": str(FIRST + 217)}], "number 1, where about"),
        (STOCK, [*WEEK, WEEK[0] | {"date": str(FIRST + 212)}], "number 1, where about 8"),
        (STOCK, [row for row in FORTNIGHT if row in WEEK or row["site"] == "007"], "for 'Köln'"),
        (STOCK, FORTNIGHT + WEEK, "it is there twice"),
        (STOCK, [*WEEK[1:], WEEK[0] | {"quantity": 5012345}], "row 28: quantity 5,012,345 is"),
        ([{"site": "depot", "item": "tea", "on_hand": 1, "Mon": 5}], None, "no column due_1"),
        ([{"site": "depot", "on_hand": 1, "Arriving soon": 5}], None, 'due_1="Arriving soon"'),
    ],
)
def test_a_wrong_table_for_today(run, stock, sales, message):
    with pytest.raises(fastndp.InputError, match=message):
        run.decide(stock, sales)


def test_orders_for_a_date(run):
    expected, date = run.decide(STOCK, WEEK), str(FIRST + 210)
    open_days = [row for row in WEEK if row["quantity"]]  # the last day is closed
    assert run.decide(STOCK, open_days)[0]["date"] == str(FIRST + 209)
    for sales in (open_days, FORTNIGHT):
        assert run.decide(STOCK, sales, date=date) == expected
    for sales, days, message in ((None, 210, "give the sales"), (WEEK, 217, "number 0, where")):
        with pytest.raises(fastndp.InputError, match=message):
            run.decide(STOCK, sales, date=str(FIRST + days))


def test_a_policy_for_other_sellers_is_refused():
    sales = rows_of(demand())
    first = shops(sales=[*sales, sales[0] | {"site": "depot", "quantity": 0}])
    second = first.with_keys({"sites": [SHOPS[0] | {"shortage_cost": 1}, *SHOPS[1:]]})
    assert not second.accepts(fastndp.baseline(first, first.first_levels()))


def test_a_pack_must_fit_and_a_sheet_have_no_twin(tmp_path):
    with pytest.raises(fastndp.InputError, match="above its capacity"):
        shops(sites=[*SHOPS[:2], SHOPS[2] | {"capacity": 10, "pack_size": 12}])
    with pd.ExcelWriter(tmp_path / "years.xlsx") as book:
        for title in ("Sales", "Sales (2)"):
            pd.DataFrame(WEEK).to_excel(book, sheet_name=title)
    with pytest.raises(fastndp.InputError, match="could each be the table"):
        shops(sales=tmp_path / "years.xlsx")


def test_a_new_items_longer_history_wipes_out_no_other(run):
    latest = rows_of(demand(7), 210)
    earlier = rows_of(demand(37)[:1], 180, items=["new"])
    assert run.decide(STOCK, latest + earlier) == run.decide(STOCK, latest)


def test_an_items_spellings_are_one_item(caplog):
    rows = rows_of(demand(40), items=("Tea", "0042"))
    rows[3]["item"] = "tea"
    own = [{"site": "007", "item": item, "lead_time": lead} for item, lead in ((42, 5), ("tee", 3))]
    model = fastndp.Network(sites=SHOPS + own, sales=rows)
    assert model.items == ["0042", "Tea"] and model.chain.reach == 7 and "tee" in caplog.text


def test_a_law_needs_only_the_stock():
    found = fastndp.train(tree(), effort=0.01, evaluation={"paths": 2, "steps": 50})
    stock = [{"site": name, "on_hand": 9} for name in found.model.sites.names]
    state = [9 * name.endswith("on hand") for name in found.model.state_names]
    assert quantities(found.decide(stock)) == found.policy(state).tolist()


def test_the_command_keeps_names_as_text(run, tmp_path):
    run.save(tmp_path / "run")
    stock = [*STOCK, *(row | {"item": "=1+1"} for row in STOCK[:3])]
    pd.DataFrame(stock).to_csv(tmp_path / "stock.csv")
    words = [
        "decide",
        tmp_path / "run",
        "--stock",
        tmp_path / "stock.csv",
        "--out",
        tmp_path / "o.csv",
    ]
    assert json.loads(command(*words, "--json").stdout)["orders"] == run.decide(stock)
    lines = (tmp_path / "o.csv").read_text(encoding="utf-8-sig").splitlines()
    assert lines[2].startswith('"007","jam",') and lines[-1].startswith('"Köln","\'=1+1",0,')
    assert "exists" in command(*words).stderr
    assert "end in .csv" in command(*words[:-1], tmp_path / "o.xlsx").stderr
