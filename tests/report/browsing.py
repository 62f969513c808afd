"""What a reader does in the trial browser."""

CUT_OFF = """() => [...document.querySelectorAll("html, main, .scroll, .cause, summary *")]
  .filter((each) => each.clientWidth && each.scrollWidth > each.clientWidth + 1)
  .map((each) => each.outerHTML.slice(0, 200))"""


def column(page, title):
    titles = page.locator("#trial-list th").all_text_contents()
    return page.locator(f"#trial-list td:nth-child({titles.index(title) + 1})").all_text_contents()


def choose(page, trial):
    page.locator("#trial-list tbody tr").nth(column(page, "Trial").index(str(trial))).click()


def download(page, path):
    with page.expect_download() as pending:
        page.locator("#downloads button").first.click()
    assert pending.value.suggested_filename == "corrections.csv"
    pending.value.save_as(path)
    return path
