// Drives the dashboard of the debug executable in headless Chromium. Screenshots go to screenshots/.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, before, describe, test } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { MARKUP, Rig, SCRIPT, TOKEN, until } from "./rig.js";

const SETUPS = {
  desktop: { viewport: { width: 1280, height: 800 }, colorScheme: "light" },
  phone: { viewport: { width: 375, height: 700 }, colorScheme: "dark", hasTouch: true, isMobile: true },
};

let browser;

before(async () => {
  const args = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args });
});

after(() => browser?.close());

for (const [size, setup] of Object.entries(SETUPS)) {
  const isPhone = size === "phone";

  describe(isPhone ? "on a phone, with PostgreSQL, behind nginx" : "on a desktop, with redb", () => {
    const rig = new Rig();
    const complaints = [];
    const warnings = [];
    let context, page;

    const go = (to) => page.goto(`${rig.url}#/${to}`);
    const see = (text) => page.getByText(text).first().waitFor();
    const follow = (name) => page.getByRole("link", { name }).first().click();
    // By keyboard, since a button that has just arrived under the pointer takes no click.
    const press = (name, within = page) => within.getByRole("button", { name, exact: true }).first().press("Enter");
    const part = (title) => page.locator("section", { has: page.getByRole("heading", { name: title }) });
    const row = (within, text) => within.locator("tbody tr", { hasText: text });
    const waiting = async () => (await rig.api("digest")).waitingCount;

    /** In both looks: axe finds nothing, nothing sticks out, and on a phone every control is large enough. */
    async function inspect(name) {
      await page.evaluate(axe.source);
      for (const colorScheme of isPhone ? ["light", "dark"] : ["dark", "light"]) {
        await page.emulateMedia({ colorScheme });
        const { violations } = await page.evaluate(() => window.axe.run({ preload: false }));
        assert.deepEqual(
          violations.map(({ id, nodes }) => `${name}, ${colorScheme}: ${id} ${nodes[0].html}`),
          [],
        );
      }
      await page.screenshot({ path: `screenshots/${size}-${name}.png`, fullPage: true });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), setup.viewport.width);
      const heights = await page
        .locator("button:visible, select:visible, nav a")
        .evaluateAll((all) => all.map((one) => one.offsetHeight));
      assert.ok(Math.min(...heights) >= (isPhone ? 44 : 32));
    }

    before(async () => {
      if (isPhone) await rig.startPostgres();
      await rig.fill();
      if (isPhone) await rig.startProxy();
      context = await browser.newContext({ ...setup, timezoneId: "Europe/Berlin" });
      context.setDefaultTimeout(20_000);
      page = await context.newPage();
      page.on("pageerror", (error) => complaints.push(error.message));
      page.on(
        "console",
        (message) => /Content Security|Trusted/.test(message.text()) && complaints.push(message.text()),
      );
      page.on("request", (request) => request.url().includes("leak") && complaints.push(request.url()));
      page.on("dialog", (dialog) => warnings.push(dialog.message()) && dialog.accept());
    });

    after(async () => {
      await context?.close();
      rig.end();
    });

    test("a wrong token is said to be wrong, and does not spoil the form", async () => {
      await go("");
      for (const wrong of ["wrong", "тoken"]) {
        await page.getByLabel("Token").fill(wrong);
        await press("Sign in");
        await see("That is not this server's token.");
        await press("Close");
      }
      await inspect("sign-in");
      await page.getByLabel("Token").fill(TOKEN);
      await press("Sign in");
      await page.getByRole("heading", { name: "Overview" }).waitFor();
    });

    test("the overview opens on what waits and what went wrong, each once and with true counts", async () => {
      await see("25 waiting for you");
      await inspect("overview");
      assert.ok((await page.evaluate(() => document.documentElement.scrollHeight)) < 4500);
      assert.match(await page.title(), /^\(\d+\) Overview/);
      await go("?all=true");
      const wrong = part("What went wrong");
      await row(wrong, /often.*\d missed slots/).waitFor();
      for (const told of [
        /3 of customer.*3 failures/,
        /triage.*1 dead event/,
        /triage.*1 failure/,
        /reader.*failing source/,
        /broken.*broken file/,
      ]) {
        await row(wrong, told).waitFor();
        assert.equal(await row(wrong, told).count(), 1);
      }
      const names = await part("Agents").locator("tbody td:first-child").allInnerTexts();
      assert.deepEqual(names.slice(0, 5).sort(), ["broken", "customer-*", "often", "reader", "triage"]);
      await follow("customer-*");
      await row(part("Agents"), "customer-west").waitFor();
      await until(async () => (await part("Agents").boundingBox()).y < setup.viewport.height);
      await page.setViewportSize({ width: 800, height: 600 });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 800);
      await page.setViewportSize(setup.viewport);
    });

    test("a script is shown whole, and can be approved as edited; a question is answered", async () => {
      await go("approvals");
      await page.getByRole("link", { name: "Next page" }).waitFor();
      assert.equal(await page.locator("article pre").first().innerText(), SCRIPT);
      await see("It has read outside text");
      const card = page.locator("article").first();
      const session = await card.getByRole("link", { name: "Its session" }).getAttribute("href");
      await card.getByText("Edit", { exact: true }).click();
      await card.getByLabel("command").fill("echo edited");
      assert.equal(await card.getByRole("button", { name: "Approve", exact: true }).count(), 0);
      await inspect("approvals");
      await press("Approve as edited", card);
      await until(async () => (await waiting()) === 24);
      await go(session.slice(2));
      await see("It ran with these arguments instead");
      await go("agents/asker");
      await part("Latest sessions").getByRole("link").first().click();
      await press("Blue");
      await part("Result").getByText("Painted.").waitFor();
    });

    test("a second click does not approve the call that has moved under the pointer", async () => {
      await go("approvals");
      await page.locator("article").nth(9).waitFor();
      const before = await waiting();
      const posts = [];
      page.on("request", (request) => request.method() === "POST" && posts.push(request.url()));
      const approve = page.getByRole("button", { name: "Approve", exact: true }).first();
      await approve.hover();
      // It comes from inside the page, at the moment at which the other button has arrived.
      await approve.evaluate((first) => {
        const { x, y } = first.getBoundingClientRect();
        window.secondClick = new Promise((done) => {
          const observer = new MutationObserver(() => {
            if (first.isConnected) return;
            observer.disconnect();
            const now = document.elementFromPoint(x + 20, y + 15);
            now.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 }));
            done();
          });
          observer.observe(document.querySelector("main"), { childList: true, subtree: true });
        });
      });
      await approve.dblclick();
      await page.evaluate(() => window.secondClick);
      assert.deepEqual([await waiting(), posts.length], [before - 1, 1]);
    });

    test("a report is rendered, with its HTML inert, and links to its delegate", async () => {
      await go("sessions?agent=report");
      await row(page, "$0.75").getByRole("link").first().click();
      const result = part("Result");
      await result.getByRole("cell", { name: "shop" }).waitFor();
      await result.getByText(MARKUP).waitFor();
      assert.equal(await result.locator("img, #injected, a[href^=javascript]").count(), 0);
      await inspect("session");
      await follow("See the delegate's session");
      await page.getByRole("link", { name: "its caller" }).waitFor();
    });

    test("sessions are filtered by the address, and Back finds its place", async () => {
      await go("sessions");
      await row(page, "in its caller's")
        .or(page.getByRole("link", { name: "Next page" }))
        .first()
        .waitFor();
      await inspect("sessions");
      const last = page.locator("tbody tr").last().getByRole("link").first();
      await last.scrollIntoViewIfNeeded();
      const place = await page.evaluate(() => scrollY);
      await last.click();
      await page.getByText("Started by", { exact: true }).waitFor();
      await page.goBack();
      await page.waitForFunction((top) => top > 0 && Math.abs(scrollY - top) < 2, place);
      await page.getByLabel("Agent or glob").pressSequentially("customer-*", { delay: 30 });
      await page.getByLabel("Status").selectOption("failed");
      await until(async () => (await page.locator("tbody tr").count()) === 3);
      assert.match(page.url(), /agent=customer-\*&status=failed/);
      await page.getByLabel("To", { exact: true }).fill("2020-01-01");
      await see("No sessions.");
    });

    test("a timeline shows each missed slot, and a backfill makes up for them", async () => {
      await go("agents/often");
      await page.locator(".slot", { hasText: "missed" }).nth(1).waitFor();
      const missed = (await rig.api("sessions?status=missed")).sessions.reduce((sum, { count }) => sum + count, 0);
      assert.equal(await page.locator(".slot", { hasText: "missed" }).count(), missed);
      await page.getByText("Backfill", { exact: true }).click();
      await inspect("agent");
      const inBerlin = (minutes) =>
        new Date(Date.now() + minutes * 60_000)
          .toLocaleString("sv", { timeZone: "Europe/Berlin" })
          .slice(0, 16)
          .replace(" ", "T");
      await page.getByLabel("From", { exact: true }).fill(inBerlin(-5));
      await page.getByLabel("To", { exact: true }).fill(inBerlin(1));
      await press("Start the backfill");
      await see("A backfill has begun 0 of");
      assert.match(warnings.pop(), /really run/);
      await press("Unpause");
      await page.locator(".slot", { hasText: "missed" }).first().waitFor({ state: "detached" });
      await press("Pause");
    });

    test("a signed webhook's event shows its payload and its ticks, and one can be sent for later", async () => {
      await go("agents/triage/inbox?status=dead");
      await row(page, "dead").getByRole("link").first().click();
      await part("Payload").getByText("onerror").first().waitFor();
      await row(part("Its ticks"), "the tracker refused").waitFor();
      await inspect("event");
      await press("Retry");
      await row(part("Its ticks"), "the tracker refused").nth(1).waitFor();
      const { alerts } = await until(async () => {
        const found = await rig.api("alerts?agent=triage&open=true");
        return found.alerts.some(({ key, count }) => key === "gave_up" && count === 2) && found;
      });
      assert.equal(
        alerts.find(({ key }) => key === "gave_up").sessionId,
        (await rig.api("sessions?agent=triage")).sessions[0].id,
      );

      await go("agents/triage/inbox");
      await page.getByText("Send an event").click();
      await page.getByLabel("Summary").fill("Look later");
      await page.getByLabel("Payload").fill('{"id": 1234567890123456789}');
      await page.getByLabel("Not before").fill("2099-01-01T09:00");
      await page
        .getByLabel("Attachments")
        .setInputFiles({ name: "a.html", mimeType: "text/html", buffer: Buffer.from(MARKUP) });
      await press("Send");
      await row(page, /Look later.*delayed.*until Thu.*2099, 09:00/).waitFor();
      await inspect("inbox");
      await follow("Look later");
      await see("1234567890123456789");
      const [saved] = await Promise.all([page.waitForEvent("download"), press("Save a.html (1 kB)")]);
      assert.equal(readFileSync(await saved.path(), "utf8"), MARKUP);
    });

    test("global notes are paged, found by the start of a word, and forgotten", async () => {
      await go("notes");
      await follow("Next page");
      await page.getByText("Fact number 1", { exact: true }).waitFor();
      await page.getByLabel("Search").fill("invo");
      await row(page, MARKUP).waitFor();
      await inspect("notes");
      await press("Forget");
      await see("No notes.");
    });

    test("a chat's reply is shown as it is written", async () => {
      await go("agents/talker/chat");
      await page.getByLabel("Message").fill("Hello");
      await inspect("chat");
      await press("Send");
      await page.locator(".step", { hasText: /is writing.*Thinking aloud/ }).waitFor();
      rig.goOn();
      await part("Go on").waitFor();
      await see("That is all.");
    });

    test("a running tick shows its cost, and cancelling its delegate comes with a warning", async () => {
      await go("agents/boss");
      await press("Run now");
      await row(page, /running.*\$0\.25/)
        .getByRole("link")
        .first()
        .click();
      await follow("See the delegate's session");
      await see("sleep 600");
      await press("Cancel");
      await page.getByRole("heading", { name: "slow cancelled" }).waitFor();
      assert.match(warnings.pop(), /also cancels the session that called it/);
    });

    test("the other pages say what they should", async () => {
      const { total } = await rig.api("costs");
      for (const [to, text] of [
        ["costs", `$${total.knownCostUsd.toFixed(2)}`],
        ["alerts", "Sent to"],
        ["tree", "admission"],
        ["agents/reader", "The feed is away"],
        ["agents/report/cost", "in force"],
        ["agents/broken/definition", "type: ["],
        ["agents/retired", "Goodbye."],
      ]) {
        await go(to);
        await page.getByText(text).first().waitFor({ state: "attached" });
        await inspect(to.replaceAll("/", "-"));
      }
    });

    test("a date can be typed on the bill", async () => {
      await go("costs");
      await page.getByLabel("From").fill("0002-11-15");
      await see("Give two days");
      await page.getByLabel("From").fill("2020-11-15");
      await part("By agent").waitFor();
    });

    test("a refresh keeps a selection, the focus and what is typed", async () => {
      await go("notes");
      await page.getByText("Add a note").click();
      await page.getByLabel("Note", { exact: true }).fill("Half a th");
      await rig.api("memory", { content: "News while typing" });
      await see("News while typing");
      assert.equal(await page.evaluate(() => document.activeElement.value), "Half a th");
      await page.getByText("Fact number 30").selectText();
      await rig.api("memory", { content: "News while selecting" });
      await see("News while selecting");
      assert.equal(await page.evaluate(() => String(getSelection())), "Fact number 30");
      if (isPhone) return;
      await page.getByText("Fact number 30").hover();
      await rig.api("memory", { content: "News while pointing" });
      await page.locator("tbody tr").last().getByText("News while pointing").waitFor();
    });

    test("eight tabs are signed in, and all are current", async () => {
      const tabs = [];
      for (let count = 0; count < 7; count++) {
        const tab = await context.newPage();
        await tab.goto(`${rig.url}#/notes`);
        await tab.getByText("Fact number 30").waitFor();
        tabs.push(tab);
      }
      await rig.api("memory", { content: "News for all" });
      for (const tab of tabs) await tab.getByText("News for all").waitFor();
      await Promise.all(tabs.map((tab) => tab.close()));
    });

    test("a server that hangs or stops is said to, and the page stays", async () => {
      const state = (text) => page.locator("#connection", { hasText: text }).waitFor();
      rig.server.kill("SIGSTOP");
      await state(/slow to answer. This is as of \d\d:/);
      rig.server.kill("SIGKILL");
      await state("does not answer");
      await see("Fact number 30");
      await inspect("offline");
      await rig.start();
      await state("Live");
    });

    test("nothing threw, broke the content security policy, or was loaded from a report", () => {
      assert.deepEqual(complaints, []);
    });
  });
}

test("ten thousand daemons are paged and filtered", async (context) => {
  const rig = new Rig();
  context.after(() => rig.end());
  for (let n = 0; n < 10_000; n++)
    rig.write(`agents/d${n}.yaml`, "type: daemon\ncommand: 'true'\nschedule: {interval: off}");
  await rig.start();
  const page = await browser.newPage();
  await page.goto((await rig.tickd("open")).stdout.trim());
  await page.getByRole("link", { name: "Next page" }).click();
  await page.getByRole("link", { name: "First page" }).waitFor();
  assert.ok(!page.url().includes("token"));
  assert.equal(await page.getByRole("row").count(), 51);
  await page.getByRole("searchbox").pressSequentially("d9876");
  await until(async () => (await page.getByRole("row").count()) === 2);
  await page.close();
});

test("the demo has a waiting approval and a history, and says that it is scripted", async (context) => {
  const rig = new Rig();
  context.after(() => rig.end());
  await rig.start("demo");
  const page = await browser.newPage({ viewport: { width: 1280, height: 1180 } });
  await page.goto(`${rig.url}#token=${TOKEN}`);
  for (const text of ["come from a file", "cleanup wants to run", "1 failure"])
    await page.getByText(text).first().waitFor();
  await page.screenshot({ path: "screenshots/demo.png" });
  await page.close();
  await rig.stop();
});
