"""A table as people really save it gives the clean file's numbers, or a message with the cause."""

import lzma
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rigloop
from helpers import task_of
from rigloop_protocol.task.schema import TableOptions
from rigloop_trainer.data.readers.opening import open_table
from rigloop_trainer.data.readers.text import stretches
from rigloop_trainer.data.readers.text.packed import NamedValues
from rigloop_trainer.data.tables.table import Kind

TASK = task_of({"x": {"column": "cart_pos"}, "y": {}}, episode={"time_column": "t"})
NUMBERED = task_of(
    {"x": {"column": 2}, "y": {"column": 3}}, action={"column": 4}, episode={"time_column": 1}
)
HEADER = "t,cart_pos,y,u\n"
ROWS = "0.0,1200.5,0.25,-1\n0.1,-3,-0.5,1\n0.2,1e-2,7,1\n0.3,15,1.5,-1\n"
CLEAN = HEADER + ROWS
STATES = [[1200.5, 0.25], [-3, -0.5], [0.01, 7], [15, 1.5]]


def read(folder, content, task=TASK, **table):
    path = folder / "bench [1].txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return rigloop.read_logs(task_of(base=task, table=table) if table else task, path)


def assert_clean(data):
    assert data.states.tolist() == STATES[:-1]
    assert data.next_states.tolist() == STATES[1:]
    assert data.actions.tolist() == [0, 1, 1]


def test_a_circuits_input_is_not_in_inches(tmp_path):
    task = task_of(base=TASK, **{"state.y.column": "V(in)"})
    assert_clean(read(tmp_path, CLEAN.replace("y,", "V(in),"), task))


def named(form):
    return "".join(form.format(*row.split(",")) + "\n" for row in ROWS.split())


LABVIEW = "Samples,4,4,4\nX_Dimension,Time,Time,Time\nDelta_X,0.1,0.1,0.1\n***End***,,,\n"
ORDINARY = {
    "a heading that the rows leave out": CLEAN.replace("u\n", "u,Comment\n"),
    "details with numbers": (LABVIEW + CLEAN.replace("u\n", "u,Comment\n")).replace(",", "\t"),
    "named values": named("t:{},cart_pos:{},y:{},u:{}"),
    "named, with spaces and units": named("T: {} s Cart pos: {} m Y: {} U: {}V"),
    "named, with tabs": named("t:\t{}\tcart_pos (m):\t{}\ty:\t{}\tu:\t{}"),
    "named, with a decimal comma": named("t = {}; cart_pos = {}; y = {}; u = {}").replace(".", ","),
    "named, in any order": named("t:{},cart_pos:{},y:{},u:{}").replace("y:7,u:1", "u:1,y:7"),
    "named, in a capture": "== log 10:11:12 ==\n, 0\nKp: 2\n"
    + named("t={}, cart_pos={}, y={}, u={}"),
    "named, in the monitor": named("12:00:01.123 -> t:{} cart_pos:{} y:{} u:{} mode:run"),
    "named, in colour, with a remark": named("\x1b[32mt:{},cart_pos:{},OK,y:{},u:{}\x1b[0m"),
    "named, in another case": named("t:{},cart_pos:{},y:{},u:{}").replace("cart", "CART", 1),
    "printed dictionaries": named("{{'t': {}, 'cart_pos': {}, 'y': {}, 'u': {}}}"),
    "printed tuples": HEADER + named("({}, {}, {}, {})"),
    "framed rows": HEADER + named("/*{},{},{},{}*/"),
    "units, and a row below them": "TOA5,a,b,c\n" + HEADER + "s,m,-,V\n,,Smp,Smp\n" + ROWS,
    "units that are mostly unknown": HEADER.replace("u", "u,a,b")
    + "Time,m,m,Duty,Alarm,Out\n"
    + ROWS.replace("\n", ",L,L\n"),
    "a sum beside the rows": HEADER.replace("\n", ",,,,,\n")
    + ROWS.replace("\n", ",,,,,\n").replace(",\n", ",5\n", 1),
    "seconds since 1970, headed as ms": HEADER.replace("t,", "t(ms),")
    + re.sub(r"(?m)^0", "1700000000", ROWS),
    "settings in notes": HEADER.replace("\n", ",note\n") + ROWS.replace("\n", ",kp=1 ki=2\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "t (s)  cart_pos   y  u\n" + re.sub("(?m)^|,", "   ", ROWS),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(".", ","),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-le, unmarked": CLEAN.encode("utf-16-le"),
    "utf-16-be, unmarked": CLEAN.encode("utf-16-be"),
    "windows-1252": ("Température\n" + CLEAN.replace("y,", "y (°C),")).encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "padded with zeros": CLEAN + "\0" * 50,
    "case, spaces and units": "T [s], Cart Pos (m) ,Y(V),U\n" + ROWS,
    "spaces around cells": CLEAN.replace(",", " , "),
    "titles": "Bench 4, Monday\nRate,10\n\n# by hand\nsep=,\n" + CLEAN,
    "title as a spreadsheet saves it": "Bench 4,,,\n,,,\n" + CLEAN + ",,,\n,,,\n",
    "commented header": "# " + CLEAN,
    "commented header and spaces": "# " + CLEAN.replace(",", " "),
    "rostopic": "%" + CLEAN,
    "units row": HEADER + "s,m,-,V\n" + ROWS,
    "serial capture begun mid-line": "5,1\nready\n" + CLEAN,
    "empty rows and comments": CLEAN.replace("\n0.2", "\n\n  \n# nudged, twice\n0.2") + "\n\n",
    "separator at the end": HEADER + ROWS.replace("\n", ",\n"),
    "notes": "note," + HEADER + '"a, b\nc",' + ROWS.replace("\n0", "\nok,0"),
    "inch marks in notes": HEADER.replace("\n", ",note\n") + ROWS.replace("\n", ',5" rod\n'),
    "one inch mark": CLEAN.replace("u\n", "u,note\n").replace("-0.5,1", '-0.5,1,5" rod'),
    "notes on some rows": CLEAN.replace("u\n", "u,note\n").replace("7,1", "7,1,hit it"),
    "typographic minus": CLEAN.replace(",-", ",−"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "totals below": CLEAN + "\nTotal,1212,8,0\nMean,303,2,0\n",
    "totals with no label": CLEAN + ",1212,8,0",
    "footer": CLEAN + "--- end of log ---\n(4 rows)\n",
    "a last note of two lines": CLEAN.replace("u\n", "u,note\n").rstrip() + ',"a\nb"\n',
    "serial monitor": re.sub(r"(?m)^(?=.)", "12:00:01.123 -> ", CLEAN),
    "another serial monitor": re.sub(r"(?m)^(?=.)", "12:00:01.123 > ", CLEAN),
    "a terminal's stamps": re.sub(r"(?m)^(?=.)", "[2024-03-01 12:00:01.123] ", CLEAN),
    "serial monitor and spaces": re.sub(r"(?m)^", "12:00:01.123 -> ", CLEAN.replace(",", " ")),
    "milliseconds": HEADER + re.sub(r"(?m)^0\.(\d)", r"5\g<1>00", ROWS),
    "nanoseconds since 1970": HEADER + re.sub(r"(?m)^0\.(\d)", r"1700000000\g<1>00000000", ROWS),
    **{
        f"dates as {prefix}": HEADER + re.sub(r"(?m)^0(\.\d)", rf"{prefix}0\g<1>{suffix}", ROWS)
        for prefix, suffix in [
            ("2024-03-01 12:00:0", ""),
            ("2024-03-01T12:00:0", "Z"),
            ("2024-03-01T12:00:0", "+01:00"),
            ("01.03.2024 12:00:0", ""),
            ("3/1/2024 1:00:0", " PM"),
            ("12:00:0", "00"),
            ("59:0", ""),
        ]
    },
}


@pytest.mark.parametrize("content", ORDINARY.values(), ids=ORDINARY)
def test_an_ordinary_variation_gives_the_clean_files_result(tmp_path, content):
    assert_clean(read(tmp_path, content))


@pytest.mark.parametrize(
    "above", ["", HEADER, "Bench 4, Monday\n", "\ufeff", "x-axis,1,2,3\nsecond,Volt,Volt,Volt\n"]
)
def test_columns_by_number_need_no_header(tmp_path, above):
    assert_clean(read(tmp_path, above + ROWS, NUMBERED))


@pytest.mark.parametrize("units", ["", "second,Volt,Volt,Volt\n"])
def test_channels_may_be_named_by_numbers(tmp_path, units):
    task = task_of({"x": {"column": "1"}, "y": {"column": "2"}}, action={"column": "101"})
    assert_clean(read(tmp_path, "x-axis,1,2,101\n" + units + ROWS, task))


@pytest.mark.parametrize(
    "form",
    [
        "[INFO] [170000000{}] [rig]: cart_pos: {}, y: {}, u: {}",
        "[00:00:0{}00,000] <inf> motor: cart_pos={} y={} u={}",
        "I ({}) motor: cart_pos={} y={} u={}",
        "2024-03-01 12:00:0{}00 INFO rig: cart_pos={} y={} u={}",
        ">cart_pos:{0}:{1}\n>y:{0}:{2}\n>u:{0}:{3}",
    ],
)
def test_a_loggers_time_before_named_values_is_the_first_column(tmp_path, form):
    text = re.sub(r"(12:00:00)\.", r"\1,", named(form))
    assert_clean(read(tmp_path, text, task_of(base=TASK, episode={"time_column": 1})))


def test_lines_that_are_neither_header_nor_rows_are_counted(tmp_path):
    data = read(tmp_path, "pwm:,100.0,1.5,0\npwm:,160.0,0.5,0\n" + ROWS, NUMBERED)
    assert_clean(data)
    assert data.sources[0].unused["above the first row"] == 2


@pytest.mark.parametrize("cell", ['"[{}, {}]"', "[ {}  {}]", '"({}, {})"', '"[{}\n {}]"'])
def test_a_list_in_a_cell_gives_a_column_for_each_number(tmp_path, cell):
    task = task_of({"x": {"column": "obs_1"}, "y": {"column": "obs_2"}})
    assert_clean(read(tmp_path, "t,obs,u\n" + named("{}," + cell + ",{}"), task))


@pytest.mark.parametrize("form", ["obs: {}, {}", "obs:{},{}", "obs = {} {}", "obs=[{}, {}]"])
def test_a_name_may_have_several_numbers(tmp_path, form):
    task = task_of({"x": {"column": "obs_1"}, "y": {"column": "obs_2"}})
    assert_clean(read(tmp_path, named("t:{} " + form + " u:{}"), task))


@pytest.mark.parametrize("form", ["a:{},b:{}", "{} b: {}V", "g: {}, {}", "m 1={} rpm m 2={}"])
@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.data())
def test_named_values_are_read_alike_by_template_and_in_full(form, data):
    named = NamedValues("", [form.format(1.5, 2.5)] * 3, None)
    value = st.sampled_from(["0", "1", "-2.5", "1e-05", "1E5", "3,5", "nan", "", "1.2.3", "4-5"])
    forms = st.sampled_from([form, form + form, "b:{},a:{}", "b:{}", "c:{},a:{}", "{}\t{}"])
    lines = st.builds(str.format, forms, value, value, value, value)
    text = data.draw(st.lists(lines, min_size=8, max_size=8))
    assert named.plain("\n".join(text)).split("\n") == list(map(named._row, text))


def test_two_counts_after_a_name_are_not_taken_for_a_decimal_comma(tmp_path):
    text = "enc:12,3 u:1\nenc:14,25 u:1\n"
    one, two = (task_of({"x": {"column": column}}) for column in ("enc", "enc_2"))
    with pytest.raises(rigloop.InputError, match="one number or two"):
        read(tmp_path, text, one)
    assert read(tmp_path, text, one, decimal=",").next_states == 14.25
    assert read(tmp_path, text, two, decimal=".").next_states == 25


def test_a_date_beside_the_time_spans_midnight_and_shows_a_days_gap(tmp_path):
    stamps = ["03/04,23:59:59.8", "03/04,23:59:59.9", "04/04,00:00:00.0", "05/04,00:00:00.1"]
    rows = [f"{stamp[:5]}/2024{stamp[5:]},{x},1" for x, stamp in enumerate(stamps)]
    task = task_of({"x": {}}, episode={"time_column": "Time"})
    data = read(tmp_path, "\n".join(["Date,Time,x,u", *rows]), task)
    assert data.next_states.ravel().tolist() == [1, 2]


REFUSED = {
    r'no column "cart_pos".*Did you mean "cart_position"': CLEAN.replace("pos", "position"),
    r'more than one column "y".*columns 3 and 5': CLEAN.replace("u\n", "u,y\n").replace(
        "1\n", "1,0\n"
    ),
    r"no header\. Give numbers": ROWS,
    r"line 1 has 4 cells where the rows have 6.*decimal comma": HEADER + "0,0,1,5,2,1\n" * 3,
    r"line 1 has 5 cells where the rows have 4": CLEAN.replace("y,", "y, m,"),
    r'line 3, column "cart_pos": "-3x" is not a number.*skip_bad_rows': CLEAN.replace("-3", "-3x"),
    r'line 2, column "cart_pos": "1,200.5".*thousands': CLEAN.replace("1200.5", '"1,200.5"'),
    r'"1.200" is not a number with the decimal mark ","': ORDINARY["decimal comma"].replace(
        "1200,5", "1.200"
    ),
    r"may be a decimal mark.*table.decimal": "t;cart_pos;y;u\n1;1,200;5;1\n2;950;6;-1\n",
    r"line 3 has too many cells": CLEAN.replace("-0.5,1\n", "-0.5,1"),
    r"line 3 has too few cells": CLEAN.replace("-3,", ""),
    r'line 6, column "t": "Total"': CLEAN + "Total,1212,8,0\n" + ROWS,
    r"one named value on each line": ">t:0\n>cart_pos:5\n>y:1\n>u:-1\n" * 3,
    r"line 2 has too many cells": named("t:{},cart_pos:{},y:{},u:{}").replace(
        "1\nt:0.2", "1,t:0.2"
    ),
    r'line 3, column "y": "7m"': named("t:{} cart_pos:{} y:{}V u:{}").replace("7V", "7mV"),
    r'in "mm", but the task takes the signal "x"': named("t: {} cart_pos: {} mm y: {} u: {}"),
    r"line 1 has 5 cells where the rows have 4. Quote": CLEAN.replace("y,", "current,y,"),
    r"line 1 is not all names.*header_line": "t,0.5,1.5,u\n" + ROWS,
    r'line 2, column "t": "boot"': HEADER + "boot,1,2,3\n" + ROWS,
    r'line 3, column "cart_pos": "\(3\)"': CLEAN.replace("-3", "(3)"),
    r"compressed with xz. Unpack it": lzma.compress(CLEAN.encode()),
    r'line 5, column "y"': ORDINARY["notes"].replace(",7,", ",?,"),
    r'in "mm", but the task takes the signal "x" to be in SI': CLEAN.replace("pos", "pos (mm)"),
    r'in "deg", but the task takes the signal "y"': HEADER + "s,m,deg,\n" + ROWS,
    r'in "°", but the task takes the signal "y"': CLEAN.replace("y,", "y (°),").encode("cp1252"),
    r"period is 0.1 s.*a row every 0.3 s": HEADER + "0,1,1,1\n0.3,2,2,-1\n0.6,3,3,1\n",
    r"period is 0.1 s.*a row every 20 s.*time_unit": HEADER + "0,1,1,1\n20,2,2,-1\n40,3,3,1\n",
    r"does not advance": HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
    r"day or the month first.*time_format": HEADER + "01/02/2024,1,1,1\n01/03/2024,2,2,1\n",
    r"quotation mark": ORDINARY["inch marks in notes"] + '0.4,1,1,1,"a"\n',
    r"not a log or a table": bytes(range(256)) * 9,
    r"no row of numbers": HEADER,
    r"line 6 is a header with other columns": CLEAN + "t,y,cart_pos,u\n" + ROWS,
}


@pytest.mark.parametrize(("message", "content"), REFUSED.items(), ids=range(len(REFUSED)))
def test_what_could_be_misread_is_refused_with_its_cause(tmp_path, message, content):
    with pytest.raises(rigloop.InputError, match=message):
        read(tmp_path, content)


def test_sound_utf_8_is_never_taken_for_latin_1(tmp_path):
    text = "u,Угол\n" + "0.251,84\n0.425,2\n" * 2
    data = read(tmp_path, text, task_of({"x": {"column": "Угол"}}))
    assert data.states.ravel().tolist() == [84, 2, 84]


def test_a_short_row_is_not_hidden_by_a_long_one(tmp_path):
    text = "x,u,battery\n" + "1,1,12\n" * 4 + "1,12\n" + "2,5,1,12\n" + "1,1,12\n"
    with pytest.raises(rigloop.InputError, match="line 6 has too few cells"):
        read(tmp_path, text, task_of({"x": {}}))


@pytest.mark.parametrize("rows", ["1,12\n2,5,1,12\n", '1,"1,12"\n'])
def test_an_empty_last_cell_is_told_from_a_short_row(tmp_path, rows):
    text, task = "x,u,battery\n" + "1,1,12\n" * 3 + "1,1,\n", task_of({"x": {}})
    assert len(read(tmp_path, text + "1,1,12\n", task)) == 4
    with pytest.raises(rigloop.InputError, match="line 6 has too few cells"):
        read(tmp_path, text + rows + "1,1,12\n", task)


def test_a_total_is_no_reading_even_if_its_label_is_not_read(tmp_path):
    text = "t,x,u\n" + "".join(f"12:00:0{x},{x},1\n" for x in range(3)) + "Total,3,1\n"
    data = read(tmp_path, text, task_of({"x": {}}))
    assert data.next_states.ravel().tolist() == [1, 2]
    assert data.sources[0].unused["below the last row"] == 1


def test_rows_that_leave_their_label_out_are_no_footer(tmp_path):
    text = "run,x,u\n1,0,1\n,1,1\n2,2,1\n,3,1\n"
    data = read(tmp_path, text, task_of({"x": {}}, episode={"column": "run"}))
    assert data.next_states.ravel().tolist() == [1, 3]


def test_a_header_in_another_order_is_no_bad_row_to_skip(tmp_path):
    with pytest.raises(rigloop.InputError, match="line 6 is a header"):
        read(tmp_path, CLEAN + "t,u,y,cart_pos\n" + ROWS, skip_bad_rows=True)


@pytest.mark.parametrize("header", [HEADER, "# " + HEADER, "0.4,1" + HEADER])
def test_a_restart_may_print_the_header_again(tmp_path, header):
    assert read(tmp_path, CLEAN + header + ROWS).states.tolist() == 2 * STATES[:-1]


@pytest.mark.parametrize(
    ("cells", "last", "cut"),
    [
        (["55.70", "-9.25"], "55.7", True),
        (["55.70", "9.25"], "155.", True),
        (["512", "498"], "51", True),
        (["55.70", "-9.25"], "8.25", False),
        (["55.7", "55"], "54", False),
    ],
)
def test_a_last_number_cut_short_is_no_reading(tmp_path, cells, last, cut):
    text = "u,x" + "".join(f"\n1,{cell}" for cell in [*cells * 15, last])
    data = read(tmp_path, text, task_of({"x": {}}))
    assert data.next_states[-1] == float(cells[-1] if cut else last)
    assert ("the last line, cut short" in data.sources[0].unused) == cut


@pytest.mark.parametrize("word", ["nan", "-nan", "-nan(ind)", "ovf", "<NA>", "#N/A", ""])
def test_a_missing_value_as_each_program_prints_it(tmp_path, word):
    assert read(tmp_path, CLEAN.replace("1200.5", word)).states.tolist() == STATES[1:-1]


def test_each_key_settles_what_it_is_named_for(tmp_path):
    thousands = "t;cart_pos;y;u\n0;1,200;5;1\n100;950;6;-1\n"
    assert read(tmp_path, thousands, decimal=",").states.tolist() == [[1.2, 5]]
    assert_clean(read(tmp_path, CLEAN.replace(",", ":"), separator=":"))
    assert_clean(read(tmp_path, "0,1,2,3\n" + ROWS, NUMBERED, header_line=1))
    assert_clean(read(tmp_path, CLEAN.encode("cp500"), encoding="cp500"))
    dated = HEADER + re.sub(r"(?m)^0(\.\d)", r"24_061_12h00m00\1", ROWS)
    assert_clean(read(tmp_path, dated, time_format="%y_%j_%Hh%Mm%S%.f"))


def test_no_transition_crosses_a_line_that_was_left_out(tmp_path):
    lines = ["0,1", "1,1", "x,u", "2,1", "3,1", "#4,1", "5,1", "6,1", "boot", "7,1", "", "8,1", "9"]
    data = read(tmp_path, "\n".join(["x,u", *lines]), task_of({"x": {}}), skip_bad_rows=True)
    assert data.states.ravel().tolist() == [0, 2, 5, 7]
    (source,) = data.sources
    assert source.rows == len(lines)
    assert source.unused == {
        "empty, or a comment": 1,
        "the header again": 1,
        "commented out": 1,
        "the last line, cut short": 1,
        "too few cells": 1,
        "last of an episode, or before a gap": 4,
    }


@settings(max_examples=30)
@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=4, max_size=40),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (" ", "."), (" , ", ".")]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.integers(1, 200),
)
def test_any_number_survives_any_dialect_wherever_the_file_is_cut(
    tmp_path_factory, numbers, dialect, end, size
):
    separator, decimal = dialect
    rows = [f"{x:.17e}{separator}1".replace(".", decimal) for x in numbers]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stretches, "PIECE_CHARACTERS", size)
        patch.setattr(stretches, "PIECES", 2)
        text = end.join([f"x{separator}u", *rows])
        (path := tmp_path_factory.getbasetemp() / "cut.txt").write_bytes(text.encode())
        blocks = list(open_table(path, TableOptions()).blocks({0: Kind.NUMBER}))
    np.testing.assert_array_equal(np.concatenate([block.columns[0] for block in blocks]), numbers)
    assert not any(block.sections.any() for block in blocks)
