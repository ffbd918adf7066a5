import pytest
from dashboard import Dashboard, launch_chromium
from playwright.sync_api import Error, sync_playwright

import glassgraph as gg


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            browser = launch_chromium(playwright)
        except Error as error:
            pytest.skip(
                f"no Chromium on PATH, and Playwright's own does not start: {error.message.splitlines()[0]}"
            )
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def context(browser):
    """One for all tests, so that the page's scripts are fetched and compiled once."""
    return browser.new_context(viewport={"width": 1440, "height": 1000})


@pytest.fixture
def dashboard(context):
    page = context.new_page()
    dashboard = Dashboard(page)
    yield dashboard
    page.close()
    assert dashboard.errors == []


@pytest.fixture(scope="module")
def serve():
    servers = []

    def start(*cases):
        servers.append(gg.serve(*cases, port=0, block=False))
        return servers[-1].url

    yield start
    for server in servers:
        server.stop()


@pytest.fixture(scope="module")
def gallery(serve):
    return serve()
