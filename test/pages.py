"""The HTML pages in Chromium, used as a reader does: by their roles and their text."""

import itertools
import re

from harness import GPUMEM, output_of


def number(text):
    """Of a cell or a box, once `Exact bytes` is on."""
    return int(re.match(r"[-+]?[\d,]+", text)[0].replace(",", ""))


class Browser:
    def __init__(self, chromium, folder):
        self.context = chromium.new_context(viewport={"width": 1280, "height": 900})
        self.context.set_default_timeout(60_000)
        self.files = (folder / f"page-{count}.html" for count in itertools.count())
        self.faults = []

    def open(self, file, exact=True):
        tab = self.context.new_page()
        tab.on("console", lambda message: self.faults.append(message.text))
        tab.on("pageerror", lambda error: self.faults.append(error.stack))
        tab.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda sent: sent.url == file.as_uri() or self.faults.append(sent.url))
        tab.goto(file.as_uri())
        assert self.faults == []
        if exact:
            tab.get_by_label("Exact bytes").check()
        return Page(tab, file)

    def write(self, *arguments, **options):
        file = next(self.files)
        output_of(GPUMEM, *arguments, "--format", "html", "-o", file)
        return self.open(file, **options)

    def report(self, *runs, **options):
        return self.write("report", *runs, **options)

    def close(self):
        self.context.close()
        assert self.faults == []


class Page:
    def __init__(self, tab, file):
        self.tab, self.file = tab, file
        self.holders = tab.get_by_role("region", name="Holders")

    def verdict(self):
        return self.tab.get_by_role("heading", level=1).inner_text()

    def top(self):
        return self.tab.get_by_role("region", name="Verdict").inner_text()

    def marks(self):
        return self.tab.get_by_role("note").all_inner_texts()

    def moment(self):
        """The heading over the flame graph."""
        return self.holders.get_by_role("heading", level=2).inner_text()

    def choose(self, label, text):
        choice = self.tab.get_by_label(label, exact=True)
        [index] = [
            index
            for index, option in enumerate(choice.locator("option").all_inner_texts())
            if option.startswith(text)
        ]
        choice.select_option(index=index)

    def table(self, title):
        return self.tab.get_by_role("table", name=title)

    def rows(self, title, *columns):
        """Those cells of every row that the table has, with figures as numbers."""
        table = self.table(title)
        more = table.locator("xpath=../..").get_by_role("button", name="Show more")
        while more.count():
            more.click()
        names, *rows = table.evaluate(
            "table => [...table.rows].map(row => [...row.cells].filter(cell => !cell.hidden)"
            ".map(cell => [cell.textContent, cell.matches('td.number')]))"
        )
        places = [[name for name, _ in names].index(column) for column in columns]
        cells = [[row[place] for place in places] for row in rows]
        return [
            tuple(number(text) if is_number and text != "?" else text for text, is_number in row)
            for row in cells
        ]

    def sort(self, title, column):
        self.table(title).get_by_role("button", name=re.compile(f"^{column}\\W*$")).click()

    def flame(self):
        return self.tab.get_by_role("group", name="Flame graph")

    def boxes(self):
        """Each box's name and bytes, depth first."""
        texts = self.flame().get_by_role("button").all_text_contents()
        return [(text.partition(" B ")[2], number(text)) for text in texts]

    def timeline(self, device="GPU:0"):
        return self.tab.get_by_role("application", name=f"Timeline of {device}")

    def legend(self, device="GPU:0"):
        group = self.tab.get_by_role("group", name=f"Legend of {device}")
        return group.locator("xpath=span").all_text_contents()

    def shown_time(self):
        """In seconds."""
        units = {"": 0, "ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}
        text = self.tab.get_by_role("status", name="Time shown").inner_text()
        times = re.findall(r"([\d.]+) ?(ns|µs|ms|s|)", text.partition(" of ")[0])
        return [float(value) * units[unit] for value, unit in times]

    def press(self, name):
        self.tab.get_by_role("button", name=name, exact=True).click()

    def tips(self, device="GPU:0", every=5):
        """What pointing says, from left to right: (x, its lines)."""
        self.press("Whole run")
        found = self.timeline(device).evaluate(
            """(canvas, every) => {
              const {left, width} = canvas.getBoundingClientRect(), found = [];
              for (let x = 0; x < width; x += every) {
                canvas.dispatchEvent(new PointerEvent("pointermove", {clientX: left + x}));
                found.push([x, [...canvas.nextSibling.children].map(line => line.textContent)]);
              }
              return found;
            }""",
            every,
        )
        return [(x, lines) for x, lines in found]

    def click_timeline(self, x, device="GPU:0"):
        self.timeline(device).click(position={"x": x, "y": 60})
