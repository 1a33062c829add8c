"""Run each benchmark module in several processes, and print a Markdown table for each module."""

import argparse
import compileall
import json
import platform
import subprocess
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from .harness import Row
from .report import format_table

BENCHMARK_DIRECTORY = Path(__file__).parent
PACKAGE_DIRECTORY = BENCHMARK_DIRECTORY.parents[1] / "agentproto"
MODULE_NAMES = sorted(
    path.stem.removeprefix("bench_") for path in BENCHMARK_DIRECTORY.glob("bench_*.py")
)


def parse_arguments():
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        choices=MODULE_NAMES,
        metavar="NAME",
        help=f"any of {', '.join(MODULE_NAMES)} (default: all)",
    )
    parser.add_argument("--seed", type=int, default=1, help="seed of the generated workloads")
    parser.add_argument(
        "--processes", type=int, default=5, help="number of processes for each module (default: 5)"
    )
    parser.add_argument("--worker", choices=MODULE_NAMES, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.processes < 1:
        parser.error(f"--processes must be at least 1, not {arguments.processes}")
    return arguments


def print_json_rows(module_name, seed):
    """Run the benchmarks of `module_name` in this process, and print each row as a JSON line."""
    module = import_module(f".bench_{module_name}", __package__)
    for row in module.run_benchmarks(seed):
        print(json.dumps(asdict(row)))


def run_worker(module_name, seed):
    """Run the benchmarks of `module_name` in a new process, and return their rows."""
    command = [sys.executable, "-m", __package__, f"--worker={module_name}", f"--seed={seed}"]
    output = subprocess.check_output(command)
    return [Row(**json.loads(line)) for line in output.splitlines()]


def print_tables(module_names, seed, process_count):
    # An installer compiles a package's bytecode, as it did for the peers. A checkout may have none,
    # and the jobs that start a process would then include the compilation.
    for directory in (PACKAGE_DIRECTORY, BENCHMARK_DIRECTORY):
        compileall.compile_dir(directory, quiet=1)
    runtime = f"{platform.python_implementation()} {platform.python_version()}"
    print(f"{runtime}, seed {seed}, processes per module: {process_count}.")
    print(
        "Cells are medians, with ranges. A ratio is the baseline's measurement over agentproto's."
    )
    for module_name in module_names:
        print(f"\n## {module_name}\n", flush=True)
        rows_by_process = [run_worker(module_name, seed) for _ in range(process_count)]
        print(format_table(rows_by_process), flush=True)


def main():
    arguments = parse_arguments()
    if arguments.worker:
        print_json_rows(arguments.worker, arguments.seed)
    else:
        print_tables(arguments.names or MODULE_NAMES, arguments.seed, arguments.processes)


if __name__ == "__main__":
    main()
