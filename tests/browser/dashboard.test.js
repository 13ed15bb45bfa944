// Drives the dashboard of the debug executable in headless Chromium. Screenshots go to screenshots/.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

const TICKD = process.env.TICKD_BIN ?? join(import.meta.dirname, "../../target/debug/tickd");
const MARKUP = '<img src=x onerror="window.injected=1"><b id="injected">bold</b>';
const AGENTS = {
  "morning-report": "schedule: {cron: '0 9 * * 1-5', prompt: Report.}",
  monitor: "schedule: {interval: 5m, prompt: Look.}",
  triage: "schedule: {interval: off}\ninbox: {max_attempts: 1}",
  cleanup: "schedule: {cron: '30 3 * * *', prompt: Clean.}\ntools: {ask: [bash]}",
  prune: "schedule: {interval: off, prompt: Prune.}\ntools: {ask: [bash]}",
  slow: "schedule: {interval: off, prompt: Wait.}",
};
const MOVES = {
  "morning-report": [["bash", { command: "echo 14 commits" }], "14 commits since yesterday; the build is green."],
  monitor: [["bash", { command: "df -h / | tail -1" }], "Disk and load are normal."],
  triage: [["fail", { reason: "the issue tracker refused the label" }]],
  cleanup: [["bash", { command: "rm -rf build/old" }], "Removed the old builds."],
  prune: [["bash", { command: "rm -rf build/tmp" }], "Pruned."],
  slow: [
    ["bash", { command: "echo first step" }],
    ["bash", { command: "sleep 600" }],
  ],
};

const root = mkdtempSync(join(tmpdir(), "tickd-browser-"));
const env = { PATH: process.env.PATH, HOME: root, TZ: "UTC" };
// Asynchronous, because the model that a tick waits for lives in this process.
const tickd = (...words) => promisify(execFile)(TICKD, ["-C", root, ...words], { env, timeout: 60_000 });
const complaints = [];
let model, server, browser, page, link;

async function answer(request, response) {
  const { messages } = JSON.parse(Buffer.concat(await request.toArray()));
  const move = MOVES[messages[0].content.split("\n")[0]][messages.filter(({ role }) => role === "assistant").length];
  const call = { id: "1", type: "function", function: { name: move[0], arguments: JSON.stringify(move[1]) } };
  const message = typeof move === "string" ? { content: move } : { tool_calls: [call] };
  const usage = { prompt_tokens: messages[1].content.length * 4, completion_tokens: 40 };
  response.end(JSON.stringify({ choices: [{ message }], usage }));
}

async function start(folder) {
  const child = spawn(TICKD, ["-C", folder, "start", "--port", "0"], { env, stdio: ["ignore", "pipe", "ignore"] });
  await once(child.stdout, "data");
  child.stdout.resume();
  return child;
}

const row = (name) => page.getByRole("row").filter({ has: page.getByRole("link", { name, exact: true }) });
const go = (to) => page.goto(`${link.split("#")[0]}#/${to}`);
const shoot = (name) => page.screenshot({ path: `screenshots/${name}.png`, fullPage: true });

before(async () => {
  model = createServer(answer).listen(0, "127.0.0.1");
  await once(model, "listening");
  mkdirSync(join(root, "agents"));
  const provider = `providers: {mock: {base_url: 'http://127.0.0.1:${model.address().port}'}}`;
  const rest =
    "prices: {mock/m: {input: 3, output: 15}}\ndefaults: {type: daemon, model: mock/m, memory: {auto_extract: false}}";
  writeFileSync(join(root, "tickd.yaml"), `${provider}\n${rest}`);
  for (const [name, keys] of Object.entries(AGENTS)) {
    writeFileSync(join(root, `agents/${name}.yaml`), `system_prompt: ${name}\n${keys}`);
  }
  server = await start(root);
  for (let run = 0; run < 6; run++) await tickd("trigger", "morning-report", "--wait");
  await tickd("send", "triage", MARKUP);
  await tickd("memory", "add", MARKUP, "--agent", "triage");
  await tickd("trigger", "cleanup");
  link = (await tickd("open")).stdout.trim();
  const args = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"];
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  browser = await chromium.launch({ executablePath, args });
  page = await browser.newPage({ viewport: { width: 1280, height: 720 } });
  page.setDefaultTimeout(30_000);
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
});

after(async () => {
  await browser?.close();
  server?.kill("SIGKILL");
  model?.close();
  rmSync(root, { recursive: true, force: true, maxRetries: 5 });
});

test("without the token it shows only how to sign in", async () => {
  await go("");
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
  assert.equal(await page.getByText("monitor").count(), 0);
});

test("the link signs in, and the overview puts what needs a person on top", async () => {
  await page.goto(link);
  await page.getByText("a tick failed: the issue tracker refused the label").waitFor();
  await page.getByText("rm -rf build/old").waitFor();
  assert.ok(!page.url().includes("token"));
  assert.match(await row("morning-report").innerText(), /At 09:00.*weekdays.*succeeded.*\$0\.0/s);
  assert.equal(await row("morning-report").locator(".strip > .succeeded").count(), 6);
  await page.locator("#link").getByText("live").waitFor();
  await shoot("overview");
});

test("it has a dark look, and fits a phone", async () => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.setViewportSize({ width: 375, height: 700 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375);
  await shoot("phone-dark");
  await page.emulateMedia({ colorScheme: "light" });
  await page.setViewportSize({ width: 1280, height: 720 });
});

test("a daemon is paused and unpaused by keyboard, and a call is approved", async () => {
  await row("monitor").getByRole("button", { name: "Pause" }).press("Enter");
  await row("monitor").getByText("paused").waitFor();
  await row("monitor").getByRole("button", { name: "Unpause" }).press("Enter");
  await row("monitor").getByText("active").waitFor();
  await page.getByRole("button", { name: "Approve" }).click();
  await row("cleanup").getByText("Removed the old builds.").waitFor();
});

test("a second click does not approve the call that has moved under the pointer", async () => {
  const waiting = async () => JSON.parse((await tickd("approve", "--json")).stdout).approvals;
  const approve = page.getByRole("button", { name: "Approve" });
  const posts = [];
  const note = (request) => request.method() === "POST" && posts.push(request.url());
  await Promise.all([tickd("trigger", "cleanup"), tickd("trigger", "prune")]);
  await approve.nth(1).waitFor();
  await approve.first().click({ trial: true });
  const { x, y, width, height } = await approve.first().boundingBox();
  page.on("request", note);
  // The second click comes from inside the page, at the moment at which the other button has arrived.
  const second = page.evaluate(
    ([left, top]) =>
      new Promise((done) => {
        const first = document.elementFromPoint(left, top).dataset.key;
        const observer = new MutationObserver(() => {
          const now = document.elementFromPoint(left, top);
          if (now.textContent !== "Approve" || now.dataset.key === first) return;
          observer.disconnect();
          done(now.dispatchEvent(new MouseEvent("click", { bubbles: true, detail: 1 })));
        });
        observer.observe(document.querySelector("main"), { childList: true });
      }),
    [x + width / 2, y + height / 2],
  );
  await approve.first().dblclick();
  await second;
  assert.equal((await waiting()).length, 1);
  assert.equal(posts.length, 1);
  page.off("request", note);
  await approve.click();
  await approve.waitFor({ state: "detached" });
});

test("an agent's page has its timeline and charts", async () => {
  await row("morning-report").getByRole("link", { name: "morning-report" }).click();
  await page.getByRole("heading", { name: "Timeline" }).waitFor();
  assert.equal(await page.locator(".strip.wide > *").count(), 6);
  assert.equal(await page.locator(".bars > *").count(), 12);
  await shoot("agent");
});

test("markup in events and notes stays text, and a dead event can be retried", async () => {
  await go("agents/triage");
  await page.getByRole("heading", { name: "Dead letters (1)" }).waitFor();
  assert.equal(await page.getByRole("cell", { name: MARKUP }).count(), 2);
  assert.equal(await page.evaluate(() => window.injected), undefined);
  await page.getByRole("button", { name: "Retry" }).click();
  await page.locator(".strip.wide > .failed").nth(1).waitFor();
});

test("a session is shown as it runs, is in the tree, and can be cancelled", async () => {
  await go("agents/slow");
  await page.getByRole("heading", { name: "slow" }).waitFor();
  await page.getByRole("button", { name: "Trigger" }).click();
  await page.getByRole("link", { name: "Tree" }).click();
  await page.getByText("admission up 0 restarts").waitFor();
  await shoot("tree");
  await page
    .getByRole("listitem")
    .filter({ hasText: /^daemon slow/ })
    .getByRole("link", { name: "tick" })
    .click();
  await page.getByText("sleep 600").waitFor();
  await shoot("session");
  await page.getByRole("button", { name: "Cancel" }).click();
  await page.getByRole("heading", { name: "slow cancelled" }).waitFor();
});

test("ten thousand daemons are paged and filtered", async (context) => {
  const many = join(root, "many");
  mkdirSync(join(many, "agents"), { recursive: true });
  for (let n = 0; n < 10_000; n++) {
    writeFileSync(join(many, `agents/d${n}.yaml`), "type: daemon\ncommand: 'true'\nschedule: {interval: off}");
  }
  const crowded = await start(many);
  context.after(() => crowded.kill("SIGKILL"));
  await page.goto(execFileSync(TICKD, ["-C", many, "open"], { env, encoding: "utf8" }).trim());
  await page.getByRole("link", { name: "Next page" }).click();
  await page.getByRole("link", { name: "First page" }).waitFor();
  assert.equal(await page.getByRole("row").count(), 51);
  await page.getByRole("searchbox").pressSequentially("d9876");
  await row("d9876").waitFor();
  assert.equal(await page.getByRole("row").count(), 2);
  await page.goto("about:blank");
});

test("nothing broke the content security policy or threw", () => {
  assert.deepEqual(complaints, []);
});
