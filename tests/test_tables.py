import pytest

from jaxgac import InputError
from jaxgac.tables import read_table

COLUMNS = ("firm_id", "price", "choice")


def read(tmp_path, contents):
    (tmp_path / "a.csv").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    table = read_table(tmp_path / "a.csv", COLUMNS)
    found = (
        table.identifiers("firm_id"),
        table.numbers("price"),
        table.choices("choice", [["run"], ["buy_new"]]),
    )
    return [column.tolist() for column in found]


@pytest.mark.parametrize(
    "contents",
    [
        "firm_id,price,choice\n07,1.5,run\n7,2,buy_new\n",
        "\ufeffFirm ID;Price;CHOICE\r\n07;1,5;Run\r\n7;2,0;Buy new\r\n",
        "firm_id;price;choice\n07;1,500;run\n7;2,0;buy_new\n",
        "firm_id\tprice\tchoice\t\n07\t1.5\trun\t\n7\t2\tbuy_new\t",
        'Prices, as of "May"\n\n,firm_id,price,choice\n0,07,1.5,run\n,,,\n\n1,7,2,buy_new\n',
        'firm_id, price, choice, note\nNA, 1.5 , run ,"a,\nb"\nnull, 2, buy-new,\n',
        "firm_id,price,choice\nJosé,1.5,run\nJosè,2,buy_new\n".encode("cp1252"),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, contents):
    assert read(tmp_path, contents) == [[0, 1], [1.5, 2], [0, 1]]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (
            "Title\nfirm_id;price;choice\n\n1;1,234;run\n",
            "line 4: price is '1,234', which can be read two ways",
        ),
        ("firm_id;price;choice\n1;500;run\n1;12.000;run\n", "line 3: price is '12.000', which can be read"),
        ("firm_id\tprice\tchoice\n1\t0,5\trun\n1\t1.200\trun\n", "line 3: price is '1.200', which can be"),
        ("firm_id,price,choice\n1,1,5,run\n", "line 2 has more cells"),
        ("firm_id,price,Price,choice\n1,1,2,run\n", "2 columns named price"),
        ("firm,price,choice\n1,1,run\n", "no column firm_id. It has: firm, price, choice"),
        ("firm_id,price,choice\n", "no rows"),
        ("", "empty"),
        ("firm_id,price,choice\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_unclear_files_are_refused_with_the_cause(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, contents)
