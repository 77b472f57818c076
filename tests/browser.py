"""Open a report in headless Chromium, and record its console errors and network requests."""

import shutil
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest


@dataclass
class BrowserSession:
    """An open report. `page` is Playwright's page, and `requests` lists each external URL that it requested."""

    page: object
    errors: list = field(default_factory=list)
    requests: list = field(default_factory=list)

    @property
    def text(self):
        return self.page.inner_text("body")

    def download_csv(self, name):
        """Click the download button of the table or chart `name`, and return the file's text."""
        with self.page.expect_download() as download_event:
            self.page.click(f'figure[data-name="{name}"] button.download')
        return Path(download_event.value.path()).read_text("utf-8-sig")


@contextmanager
def open_in_browser(path, width=1280, height=900):
    """Yield a `BrowserSession` for `path` once all charts render. A console error or a request fails the test."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("chromium is not installed")
    from playwright.sync_api import sync_playwright

    report_url = Path(path).resolve().as_uri()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=["--disable-gpu"])
        page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
        page.set_default_timeout(120_000)
        session = BrowserSession(page)

        def record_request(request):
            if request.url != report_url and not request.url.startswith(("data:", "blob:")):
                session.requests.append(request.url)

        page.on("console", lambda message: session.errors.append(message.text) if message.type == "error" else None)
        page.on("pageerror", lambda error: session.errors.append(str(error)))
        page.on("request", record_request)
        page.goto(report_url)
        if not session.errors:
            page.wait_for_selector("body[data-ready]", state="attached")
        assert not session.errors, session.errors
        yield session
        assert not session.errors, session.errors
        assert not session.requests, session.requests
        browser.close()
