"""Write docs/reference.md and docs/commands.md from the docstrings: `make docs`."""

import inspect
import re
from pathlib import Path

import click

import jetsieve as js
from jetsieve.cli import main

DOCS = Path(__file__).parents[1] / "docs"
MADE = "<!-- Made from the docstrings by `make docs`. Edit those. -->"
PYTHON = """\
# Python reference

`import jetsieve as js`. Lengths are in mm and momenta in GeV. A setting has one name: `min_pt=30`
here is `--min-pt 30` among the [commands](commands.md). The logger `jetsieve` says what is being
done.

`device="auto"` uses a GPU if a trial kernel runs on it, and warns if there is one on which it does
not. `js.mlpl`, `js.llr` and `js.substructure` work where their input is, and results stay there.
Direct calls use all cores, or `OMP_NUM_THREADS`. `help` on `ZModel` and `JetTagger` in
`jetsieve.models.protocols` says what a model of your own needs.

Each function of `js.plot` takes `ax` and `label`, and returns the axes. Ratio panels need axes from
`plt.subplots`.
"""
COMMANDS = """\
# Commands

Every setting has one name: `--min-pt 30` here, `min_pt=30` in [Python](reference.md), and `min_pt:
30` in a `--config` file. Options win over the file, and unknown or repeated names are refused. `-v`
and `-vv` log what is being done. A command exits with 1 and one message when it fails, with 2 for
wrong usage, and with 130 when interrupted.
"""


def cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def anchor(title):
    return re.sub(r"[^\w -]", "", title).replace(" ", "-").lower()


class Page:
    """A row that an earlier section has is given as a link to that."""

    def __init__(self):
        self.titles, self.lines, self.first_in = [], [], {}

    def section(self, title):
        self.titles.append(title)
        self.lines += ["", f"## `{title}`", ""]

    def table(self, header, rows):
        new, known = [], {}
        for row in rows:
            first = self.first_in.setdefault(row, self.titles[-1])
            if first == self.titles[-1] or len(rows) < 8:
                new.append(row)
            else:
                known.setdefault(first, []).append(row[0])
        if new:
            self.lines += ["", f"| {' | '.join(header)} |", f"|{'---|' * len(header)}"]
            self.lines += [f"| {' | '.join(map(cell, row))} |" for row in new]
        for title, names in known.items():
            self.lines += ["", f"As for [`{title}`](#{anchor(title)}): {', '.join(names)}."]

    def text(self, head):
        contents = ", ".join(f"[`{x}`](#{anchor(x)})" for x in self.titles)
        return re.sub(r"\n{3,}", "\n\n", "\n".join([MADE, head, contents, *self.lines, ""]))


def sections(doc):
    """Split a docstring at headings such as `Args:`. Its first part has the heading ''."""
    first, *rest = re.split(r"^(Args|Settings|Returns|Raises|Example):$", doc or "", flags=re.M)
    return {"": first} | dict(zip(rest[::2], map(inspect.cleandoc, rest[1::2]), strict=True))


def default_of(parameter):
    if parameter is None or parameter.default in (parameter.empty, None, (), {}):
        return ""
    if hasattr(parameter.default, "model_fields_set"):
        return ""
    return f"`{parameter.default!r}`"


def describe(page, name, thing):
    parts = sections(inspect.getdoc(thing))
    is_class = inspect.isclass(thing)
    if is_class and inspect.isfunction(thing.__init__) and issubclass(thing, SET_UP_BY_INIT):
        parts = sections(inspect.getdoc(thing.__init__)) | parts
    takes_arguments = "Args" in parts or "Settings" in parts
    parameters = inspect.signature(thing).parameters if takes_arguments else {}
    page.lines.append(parts[""].strip())
    listed = "\n".join(parts.get(key, "") for key in ("Args", "Settings"))
    rows = [
        (f"`{key}`", default_of(parameters.get(key)), words)
        for key, words in re.findall(r"^([\w*]+):(.*(?:\n +.*)*)", listed, re.M)
        if not (name.startswith("js.plot.") and key in ("ax", "label"))
    ]
    page.table(
        ("Argument", "Default", "Meaning"), [(*row[:2], " ".join(row[2].split())) for row in rows]
    )
    if "Returns" in parts:
        page.lines += ["", f"**Returns.** {parts['Returns']}"]
    if thing in (js.Result, js.taggers.Tagger):
        members = ((key, x) for key, x in vars(thing).items() if key in SHOWN_MEMBERS)
        rows = [(f"`.{key}`", inspect.getdoc(x).partition("\n\n")[0]) for key, x in members]
        page.table(("Member", "Meaning"), rows)
    if "Example" in parts:
        page.lines += ["", "```pycon", parts["Example"], "```"]


SET_UP_BY_INIT = (js.taggers.Tagger, js.PileupProcessor, js.DecorrelationProcessor)
SHOWN_MEMBERS = (
    *("histograms", "histogram", "columns", "complete", "processes", "scales", "unblinded"),
    *("fit", "predict", "save"),
)


def python_reference():
    page = Page()
    for prefix, module in (("js", js), ("js.taggers", js.taggers), ("js.plot", js.plot)):
        for name in sorted(module.__all__, key=str.lower):
            if not inspect.ismodule(thing := getattr(module, name)):
                page.section(f"{prefix}.{name}")
                describe(page, f"{prefix}.{name}", thing)
    return page.text(PYTHON)


def commands_below(context):
    if not isinstance(context.command, click.Group):
        yield context
        return
    for name in context.command.list_commands(context):
        command = context.command.get_command(context, name)
        if not command.hidden:
            yield from commands_below(click.Context(command, context, name))


def command_reference():
    page = Page()
    for context in commands_below(click.Context(main, info_name="jetsieve")):
        command = context.command
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        page.section(context.command_path)
        page.lines += [f"`{usage}`", "", inspect.cleandoc(command.help)]
        options = (x for x in command.params if isinstance(x, click.Option) and x.expose_value)
        records = filter(None, (option.get_help_record(context) for option in options))
        page.table(("Option", "Meaning"), [(f"`{flags}`", words) for flags, words in records])
    return page.text(COMMANDS)


PAGES = {"reference.md": python_reference, "commands.md": command_reference}

if __name__ == "__main__":
    for name, make in PAGES.items():
        (DOCS / name).write_text(make(), encoding="utf-8")
