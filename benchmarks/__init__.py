"""Each module measures one topic and prints a Markdown table: `python -m benchmarks.speed`."""
