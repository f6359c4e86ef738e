"""The console's parts, and what its tests do with them."""

from tests.console.browser import ENTER

HTML = "\"'><img src=x><script>x()</script>"
RECEIPTS, REFUSALS, AGENTS = (f"#{name} tbody tr" for name in ("receipts", "refusals", "agents"))
FIRST_TASK = f"{RECEIPTS} [data-key=task]"
TOTALS = "#totals div:nth-last-child(n + 3)"  # The last two are latencies.

_TOO_WIDE = """[...document.querySelectorAll('html, .content, .scrolls, dialog')]
  .filter(node => node.scrollWidth > node.clientWidth).map(node => node.closest('[id]')?.id ?? 'page')"""
_HEIGHT = "document.querySelector('dialog').open ? 900 : document.body.offsetHeight"


async def filter_by(browser, **typed):
    """Empties the form, types into its fields, and submits it."""
    await browser.shows("#filters button", "Filter")
    await browser.value("document.querySelector('#filters').reset()")
    for name, text in typed.items():
        await browser.press(text, on=f"#filters [name={name}]")
    await browser.press(ENTER)
    await browser.shows("#receipts[aria-busy=false] h2", "Receipts")


async def look(browser, name):
    """Checks that a view fits every width. With SCREENSHOTS set to a folder, it is also saved there."""
    for width, scheme in ((360, "dark"), (360, "light"), (1060, "light"), (1280, "dark"), (1280, "light")):
        await browser.resize(width, scheme=scheme)
        assert await browser.value(_TOO_WIDE) == [], (name, width)
        await browser.resize(width, await browser.value(_HEIGHT), scheme)
        await browser.screenshot(f"console-{name}-{width}-{scheme}")
    await browser.resize(1280)
