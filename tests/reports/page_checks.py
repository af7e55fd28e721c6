"""Uses the report's page as a reader would. page_test.sh runs it in a scratch folder."""

import csv
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait
from synthetic_run import write_run

AWKWARD = "</script><!--<img src=x onerror=\"document.title='ran'\"> {{data}} é & 'a'"
LADDER = "hidden=64,intermediate=64,experts=4,top_k=2,tokens=1|4|16,limit=7,data=normal"
FOUR_BIT = "hidden=96,intermediate=64,experts=4,top_k=2,activations=mxfp4,data=normal"
ALL_REDUCE = "hidden=256,tokens=4,tp=2,reduce=int8|int4,data=normal"


def moecheck(status, *arguments):
    result = subprocess.run(["moecheck", *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stdout + result.stderr


def set_fact(run, key, value):
    path = Path(run, "env.csv")
    path.write_text(re.sub(f"^{key},[^,]*", f"{key},{value}", path.read_text(), flags=re.M))


def make_reports():
    host = ("run", "--device", "host", "--kernel")
    moecheck(0, *host, "w4a16", "--case", LADDER, "--out", "runs/earlier")
    set_fact("runs/earlier", "started", "2020-01-01T00:00:00Z")
    moecheck(1, *host, "w4a16", "--fault", "clamp-dropped", "--case", LADDER, "--case", FOUR_BIT, "--out", "runs/later")
    moecheck(0, *host, "quick-reduce", "--case", ALL_REDUCE, "--out", "runs/codecs")
    moecheck(0, "report", "runs", "--out", "real")

    Path("foreign").mkdir()
    texts = ["kernel", "arch", "label", "spec", "case", "model", "data", "message", "diagnosis", "dispatch", "recipe"]
    with open("foreign/results.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([[*texts, "verdict", "rms_error"], [*[AWKWARD] * len(texts), "fail", "inf"]])
    with open("foreign/env.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["key", "value"], [AWKWARD, AWKWARD], ["status", "incomplete"]])
    moecheck(3, "report", "foreign", "--out", "awkward")

    Path("stages").mkdir()
    with open("stages/results.csv", "w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["kernel", "arch", "spec", "verdict", "basis", "findings"],
                ["asm", "gfx950-emu", "op=stage1,hidden=64,opt.op=1", "fail", "declared", "overread of w1_scale"],
                ["asm", "gfx942", "hidden=64,opt.op=1", "pass", "class", ""],
            ]
        )
    shutil.copy("runs/codecs/env.csv", "stages")
    moecheck(0, "report", "stages", "--out", "emulated")

    write_run("synthetic", 100_000)
    moecheck(0, "report", "synthetic", "--out", "large")


def luminance(colour):
    channels = [int(value) / 255 for value in re.findall(r"\d+", colour)[:3]]
    linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


# The colour of each piece of text, with that of the nearest background behind it.
TEXT_COLOURS = """
const behind = (node) => {
  const colour = getComputedStyle(node).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? behind(node.parentElement) : colour;
};
const nodes = [...document.querySelectorAll("h1, h2, p, td, th, dt, code, .verdict, select")];
return nodes.map((node) => [getComputedStyle(node).color, behind(node)]);
"""


class Page(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        make_reports()
        options = webdriver.ChromeOptions()
        # Chromium's sandbox does not start as root, which CI is.
        for argument in (
            "--headless",
            "--no-sandbox",
            "--disable-dev-shm-usage",
            "--host-resolver-rules=MAP * ~NOTFOUND",
        ):
            options.add_argument(argument)
        options.add_argument("--window-size=1300,900")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        cls.browser = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
        cls.addClassCleanup(cls.browser.quit)

    def tearDown(self):
        self.assertEqual(self.browser.get_log("browser"), [])

    def open(self, report):
        """Alone in a folder, so that it cannot lean on the files beside it."""
        self.browser.get(Path(shutil.copy(f"{report}/index.html", f"{report}.html")).resolve().as_uri())

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
        return self.browser.execute_script(script, selector)

    def click(self, selector):
        element = self.browser.find_element(By.CSS_SELECTOR, selector)
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()

    def column(self, number):
        return self.texts(f"#rows tr.opens td:nth-child({number})")

    def search(self, words, rows):
        self.browser.find_element(By.NAME, "search").send_keys(words)
        WebDriverWait(self.browser, 60, 0.1).until(lambda _: len(self.column(1)) == rows)

    def test_matrix_tells_not_run_from_unsupported(self):
        self.open("real")
        self.assertEqual(self.texts("#matrix th[scope=colgroup]"), ["w4a16", "quick-reduce"])
        cells = self.texts("#matrix tbody th, #matrix tbody td")
        lines = {cells[at]: cells[at + 1 : at + 3] for at in range(0, len(cells), 3)}
        self.assertEqual(lines["64x64"], ["✕ 3", "·"])
        self.assertEqual(lines["96x64"], ["∅ 1", "·"])
        self.assertEqual(lines["all-reduce int4"], ["·", "✓ 1"])
        self.click("#matrix td button.unsupported")
        self.assertEqual(self.column(1), ["∅ unsupported"])

    def test_a_failure_has_its_evidence_and_replays(self):
        self.open("real")
        self.assertEqual(len(self.texts("#failures .card")), 3)
        self.assertEqual(len(self.texts("#failures svg.heat-map:has(.heat)")), 3)
        self.assertEqual(self.texts("#failures strong"), ["clamp-dropped"] * 3)
        self.assertIn(
            next(csv.DictReader(Path("runs/later/mismatches.csv").read_text().splitlines()))["column"],
            self.texts("#failures td"),
        )
        replay = subprocess.run(self.texts("#failures .replay")[0], shell=True, capture_output=True, check=False)
        self.assertEqual(replay.returncode, 1)
        self.assertIn(b"clamp-dropped", replay.stdout)

    def test_trends(self):
        self.open("real")
        self.assertEqual(
            [title.split(":")[0] for title in self.texts("#ladders .cross")], ["1 token", "4 tokens", "16 tokens"]
        )
        self.assertEqual(len(self.texts("#ladders .envelope")), 1)
        self.assertEqual((len(self.texts("#drift .dot")), len(self.texts("#drift .cross"))), (3, 3))
        self.assertEqual(self.texts("#codecs td:nth-child(4)"), ["int8", "int4"])
        self.assertIn("clamp-dropped", self.texts("#environments dd"))

    def test_sorting_and_filtering(self):
        self.open("real")
        Select(self.browser.find_element(By.NAME, "verdict")).select_by_value("fail")
        self.click("#rows th:nth-child(5) button")
        self.assertEqual(self.column(5), ["16", "4", "1"])
        self.click("#rows th:nth-child(5) button")
        self.assertEqual(self.column(5), ["1", "4", "16"])
        self.search("TOKENS=4, clamp", 1)
        self.click("#rows tr.opens")
        self.assertIn("tokens=4,", self.texts("#rows .replay")[0])

    def test_operations_findings_and_emulated_archs(self):
        self.open("real")
        self.assertEqual(self.texts("#emulated"), [""])
        self.open("emulated")
        self.assertEqual(self.texts("#emulated"), ["gfx950-emu: emulated, not confirmed on hardware."])
        self.assertIn("emulated, not confirmed on hardware", Path("emulated/summary.md").read_text())
        self.assertIn("overread of w1_scale", self.texts("#failures dd"))
        self.assertEqual(self.column(11), ["stage1", "moe"])
        Select(self.browser.find_element(By.NAME, "op")).select_by_value("moe")
        self.assertEqual(self.column(12), ["class"])

    def test_foreign_text_stays_text(self):
        self.open("awkward")
        self.assertEqual(self.browser.title, "moecheck report")
        self.assertEqual(self.texts("img"), [])
        self.assertEqual(self.texts("#failures .message"), [AWKWARD])
        self.assertIn(AWKWARD, self.texts("#environments dt"))
        self.assertIn("foreign is incomplete", self.browser.find_element(By.ID, "gaps").text)

    def test_text_has_contrast_in_light_and_dark(self):
        backgrounds = []
        for scheme in ("light", "dark"):
            feature = {"name": "prefers-color-scheme", "value": scheme}
            self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
            self.open("real")
            pairs = self.browser.execute_script(TEXT_COLOURS)
            backgrounds.append(luminance(pairs[0][1]))
            for pair in pairs:
                darker, lighter = sorted(map(luminance, pair))
                self.assertGreaterEqual((lighter + 0.05) / (darker + 0.05), 4.5, pair)
        self.assertTrue(backgrounds[0] > 0.8 and backgrounds[1] < 0.1)

    def test_a_large_report_keeps_a_small_document(self):
        self.open("large")
        self.assertEqual(self.texts("#totals .verdict"), ["✕ 1,000 fail", "✓ 99,000 pass"])
        self.assertLess(self.browser.execute_script("return document.querySelectorAll('*').length"), 5000)
        self.click("#rows th:nth-child(7) button")
        self.assertEqual(self.column(4)[0], "case-99999")
        self.search("case-54321", 1)


if __name__ == "__main__":
    unittest.main()
