"""Aggregates the rows of several processes into a Markdown table."""

from statistics import median


def format_table(rows_by_process):
    """Return a Markdown table of `rows_by_process`, in which each list has the same jobs.

    A baseline's cell has the median and range of its ratio to agentproto. Each ratio is computed
    within one process, because the machine's speed varies between processes.
    """
    baseline_names = list(
        dict.fromkeys(name for row in rows_by_process[0] for name in get_baseline_names(row))
    )
    header = ["Job", "agentproto", *baseline_names]
    lines = [format_line(header), "|---" * len(header) + "|"]
    for samples in zip(*rows_by_process, strict=True):
        ratio_cells = [format_ratio_cell(samples, name) for name in baseline_names]
        lines.append(format_line([samples[0].label, format_agentproto_cell(samples), *ratio_cells]))
    return "\n".join(lines)


def get_baseline_names(row):
    return [name for name in row.measurements if name != "agentproto"]


def format_line(cells):
    return f"| {' | '.join(cells)} |"


def format_agentproto_cell(samples):
    """Format agentproto's median in `samples`, with its range if the job has no baseline."""
    values = [row.measurements["agentproto"] for row in samples]
    cell = f"{format_measurement(median(values))} {samples[0].unit}"
    if get_baseline_names(samples[0]):
        return cell
    return cell + format_range(values, format_measurement)


def format_ratio_cell(samples, baseline_name):
    if baseline_name not in samples[0].measurements:
        return ""
    ratios = [row.measurements[baseline_name] / row.measurements["agentproto"] for row in samples]
    return f"{format_ratio(median(ratios))}x{format_range(ratios, format_ratio)}"


def format_range(values, format_value):
    if len(values) == 1:
        return ""
    return f" ({format_value(min(values))}–{format_value(max(values))})"


def format_ratio(ratio):
    return f"{ratio:.2f}"


def format_measurement(value):
    """Format `value` with three significant digits, or as an integer if it has more digits."""
    if value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:#.3g}"
