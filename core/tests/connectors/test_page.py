from playwright.sync_api import expect, sync_playwright

from dex_agents_cli_core.tools.browser_launch import installed_chromium
from dex_agents_cli_testing.fake_services import GOOGLE_CLIENT, SLACK_TOKEN

expect.set_options(timeout=90_000)


def test_authorize_test_and_remove_in_a_browser(bundled, services):
    with sync_playwright() as playwright:
        chromium = playwright.chromium
        browser = chromium.launch(executable_path=installed_chromium(chromium.executable_path))
        page = browser.new_page(viewport={"width": 360, "height": 740})
        errors = []
        page.on("pageerror", errors.append)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(bundled.link())
        news, slack, gmail = (
            page.get_by_role("region", name=name) for name in ("Hacker News", "Slack", "Gmail")
        )

        def press(card, name):
            card.get_by_role("button", name=name, exact=True).click()

        press(news, "Switch on")
        expect(news).to_contain_text("Ready")

        press(slack, "Connect")
        slack.get_by_label("Connection name").fill(name := "<img src=x>" + "w" * 60)
        slack.get_by_label("Bot token").fill("wrong")
        press(slack, "Authorize")
        expect(slack).to_contain_text("invalid_auth")
        slack.get_by_label("Bot token").fill(SLACK_TOKEN)
        press(slack, "Authorize")
        expect(slack).to_contain_text(f"slack/{name}")
        press(slack, "Test")
        expect(slack).to_contain_text("It works.")
        services.slack_tokens.clear()
        press(slack, "Test")
        expect(slack).to_contain_text("Expired")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

        press(gmail, "Connect")
        gmail.get_by_label("Client ID").fill(GOOGLE_CLIENT["client_id"])
        gmail.get_by_label("Client secret").fill(GOOGLE_CLIENT["client_secret"])
        press(gmail, "Continue to sign in")
        expect(gmail).to_contain_text("me@example.com")

        press(slack, "Remove")
        expect(slack).not_to_contain_text("Expired")
    assert bundled.statuses() == {"hackernews/default": "Ready", "gmail/default": "Ready"}
    assert errors == []
