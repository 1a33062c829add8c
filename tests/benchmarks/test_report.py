from .harness import Row
from .report import format_table


def make_rows(agentproto_time, pydantic_time, peak_memory):
    return [
        Row("Parse", "µs", {"agentproto": agentproto_time, "pydantic": pydantic_time}),
        Row("Peak memory", "KB", {"agentproto": peak_memory}),
    ]


def test_table_has_median_and_range_of_per_process_ratios():
    # The ratio of the median times would be 2.00x.
    rows_by_process = [make_rows(1, 4, 99.96), make_rows(2, 3, 1234.5), make_rows(4, 5, 12.34)]
    assert format_table(rows_by_process).splitlines() == [
        "| Job | agentproto | pydantic |",
        "|---|---|---|",
        "| Parse | 2.00 µs | 1.50x (1.25–4.00) |",
        "| Peak memory | 100 KB (12.3–1,234) |  |",
    ]


def test_table_of_one_process_has_no_ranges():
    assert format_table([make_rows(2, 3, 0.5)]).splitlines()[2:] == [
        "| Parse | 2.00 µs | 1.50x |",
        "| Peak memory | 0.500 KB |  |",
    ]
