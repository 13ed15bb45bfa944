// A workspace with a day's worth of everything, its model, and the servers round it. All of it is on loopback.

import { execFile, execFileSync, spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { promisify } from "node:util";

const TICKD = process.env.TICKD_BIN ?? join(import.meta.dirname, "../../target/debug/tickd");
export const TOKEN = "browser-test-token";
export const MARKUP = '<img src="/leak" onerror="window.injected=1"><b id="injected">bold</b>';
export const SCRIPT = Array.from({ length: 24 }, (_, index) => `echo "step ${index + 1}"`).join("\n");
const HOOK_SECRET = "made-up-hook-secret";
const REPORT = `## This week\n\n| project | commits |\n|---|---|\n| shop | 14 |\n\n- The build is **green**.\n\n${MARKUP} ![chart](http://127.0.0.1:9/leak.png) [bad](javascript:alert(1))`;

const AGENTS = {
  report: "schedule: {cron: '0 9 * * 1-5', prompt: Report.}\ndelegates: [counter]",
  counter: "type: interactive",
  triage: "schedule: {interval: off}\ninbox: {max_attempts: 1}",
  cleanup: "schedule: {interval: off}\ninbox: {parallel: 30}\ntools: {ask: [bash]}",
  asker: "schedule: {interval: off, prompt: Ask.}\ntools: {allow: [ask_person]}",
  boss: "schedule: {interval: off, prompt: Delegate.}\ndelegates: [slow]",
  slow: "type: interactive",
  talker: "type: interactive",
  customer: "for_each: customers.csv\nschedule: {interval: off, prompt: Work.}",
  reader: "sources: {news: {command: 'echo The feed is away >&2; exit 1', every: 1h}}",
};
const MOVES = {
  report: [["delegate_to_counter", { task: "Count the commits." }], REPORT],
  counter: ["14"],
  triage: [["fail", { reason: "the tracker refused the label" }]],
  cleanup: [["bash", { command: SCRIPT }], "Cleaned."],
  asker: [["ask_person", { question: "Which colour?", choices: ["Blue", "Green"] }], "Painted."],
  boss: [["delegate_to_slow", { task: "Take your time." }]],
  slow: [["bash", { command: "sleep 600" }]],
  customer: [["fail", { reason: "the CRM is down" }]],
};

export async function until(probe) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await pause(50)) {
    const found = await probe().catch(() => null);
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${probe}`);
}

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  server.close();
  return port;
}

export class Rig {
  root = mkdtempSync(join(tmpdir(), "tickd-browser-"));
  env = { PATH: process.env.PATH, HOME: this.root, TZ: "UTC", TICKD_TOKEN: TOKEN, HOOK_SECRET };
  endings = [() => rmSync(this.root, { recursive: true, force: true, maxRetries: 5 })];

  write(name, text) {
    mkdirSync(dirname(join(this.root, name)), { recursive: true });
    writeFileSync(join(this.root, name), text);
  }

  // Asynchronous, because the model that a tick waits for lives in this process.
  tickd = (...words) => promisify(execFile)(TICKD, ["-C", this.root, ...words], { env: this.env, timeout: 60_000 });

  async api(route, body) {
    const options = {
      headers: { authorization: `Bearer ${TOKEN}` },
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
    };
    return (await fetch(`http://127.0.0.1:${this.port}/${route}`, options)).json();
  }

  spawn(program, words) {
    const child = spawn(program, words, { env: this.env, stdio: ["ignore", "pipe", "ignore"] });
    this.endings.push(() => child.kill("SIGKILL"));
    return child;
  }

  async start(command = "start") {
    this.port ??= await freePort();
    this.url ??= `http://127.0.0.1:${this.port}/`;
    this.server = this.spawn(TICKD, ["-C", this.root, command, "--port", String(this.port)]);
    await once(this.server.stdout, "data");
    this.server.stdout.resume();
  }

  async stop() {
    this.server.kill("SIGTERM");
    await once(this.server, "exit");
  }

  /** It reports its own cost, as OpenRouter does. The talker's reply stops half-way until `goOn` is called. */
  async startModel() {
    const answer = async (request, response) => {
      const { messages } = JSON.parse(Buffer.concat(await request.toArray()));
      const agent = messages[0].content.split("\n")[0];
      const usage = { prompt_tokens: 1200, completion_tokens: 40, cost: 0.25 };
      if (agent === "talker") {
        const send = (delta, more) =>
          response.write(`data: ${JSON.stringify({ choices: [{ delta, ...more }], usage })}\n\n`);
        response.setHeader("content-type", "text/event-stream");
        const typing = setInterval(() => send({ content: "Thinking aloud. " }), 300);
        await new Promise((goOn) => {
          this.goOn = goOn;
          response.on("close", goOn);
        });
        clearInterval(typing);
        send({ content: "That is all." }, { finish_reason: "stop" });
        return response.end("data: [DONE]\n\n");
      }
      const move = MOVES[agent][messages.filter(({ role }) => role === "assistant").length];
      const call = { id: "1", type: "function", function: { name: move[0], arguments: JSON.stringify(move[1]) } };
      response.end(
        JSON.stringify({
          choices: [{ message: typeof move === "string" ? { content: move } : { tool_calls: [call] } }],
          usage,
        }),
      );
    };
    const model = createServer(answer).listen(0, "127.0.0.1");
    await once(model, "listening");
    this.endings.push(() => model.close().closeAllConnections());
    return `http://127.0.0.1:${model.address().port}`;
  }

  async startPostgres() {
    const folder = mkdtempSync(join(tmpdir(), "tickd-postgres-"));
    chmodSync(folder, 0o777);
    const account = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
    const run = (program, ...words) =>
      execFileSync(join(process.env.TICKD_TEST_POSTGRES_BIN, program), ["-D", "data", ...words], {
        cwd: folder,
        stdio: "ignore",
        ...account,
      });
    const port = await freePort();
    run("initdb", "--auth=trust", "--username=tickd", "--encoding=UTF8", "--no-locale", "--no-sync");
    run("pg_ctl", "start", "--wait", "--log=log", "-o", `-p ${port} -h 127.0.0.1 -k ${folder}`);
    this.endings.push(
      () => rmSync(folder, { recursive: true }),
      () => run("pg_ctl", "stop", "--mode=immediate"),
    );
    this.env.TICKD_STORE = `postgres://tickd@127.0.0.1:${port}/postgres`;
  }

  /** As the manual has it. */
  async startProxy() {
    const port = await freePort();
    const temps = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
      .map((name) => `${name}_temp_path ${name};`)
      .join(" ");
    const location = `location /tickd/ { proxy_pass http://127.0.0.1:${this.port}/; proxy_set_header Host $http_host; proxy_buffering off; }`;
    this.write(
      "nginx/conf",
      `daemon off; master_process off; pid pid; events {} http { access_log off; ${temps} server { listen 127.0.0.1:${port}; ${location} } }`,
    );
    this.spawn("/usr/sbin/nginx", ["-p", join(this.root, "nginx"), "-c", "conf", "-e", "log"]);
    this.url = `http://127.0.0.1:${port}/tickd/`;
    await until(() => fetch(this.url));
  }

  async fill() {
    const defaults = "defaults: {type: daemon, model: mock/m, memory: {auto_extract: false}}";
    const hook = "hooks: {github: {agent: triage, verify: github, secret_env: HOOK_SECRET}}";
    this.write("tickd.yaml", `providers: {mock: {base_url: '${await this.startModel()}'}}\n${defaults}\n${hook}`);
    for (const [name, keys] of Object.entries(AGENTS))
      this.write(`agents/${name}.yaml`, `system_prompt: ${name}\n${keys}`);
    this.write("customers.csv", "name\nnorth\nsouth\nwest");
    this.write("agents/broken.yaml", "type: [");
    this.write("agents/retired.yaml", "command: echo Goodbye.\nschedule: {interval: off}");
    this.write("agents/often.yaml", "command: 'true'\nschedule: {cron: '*/3 * * * * *', catch_up: 0s}");
    await this.start();
    await this.tickd("trigger", "retired", "--wait");
    await this.stop();
    rmSync(join(this.root, "agents/retired.yaml"));
    const stoppedAt = Date.now();
    await until(async () => Date.now() - stoppedAt > 13_000);
    await this.start();
    await until(async () => (await this.api("sessions?status=missed")).sessions.length);
    await this.tickd("pause", "often");
    await this.tickd("trigger", "report", "--wait");
    await this.tickd("trigger", "customer-*");
    const body = JSON.stringify({ action: "opened", issue: { number: 7, title: MARKUP } });
    const signature = `sha256=${createHmac("sha256", HOOK_SECRET).update(body).digest("hex")}`;
    const headers = { "x-hub-signature-256": signature, "x-github-event": "issues", "x-github-delivery": "1" };
    await fetch(`http://127.0.0.1:${this.port}/hooks/github`, { method: "POST", headers, body });
    for (let number = 1; number <= 24; number++)
      await this.api("agents/cleanup/inbox", { summary: `Folder ${number}` });
    for (let number = 1; number <= 30; number++) await this.api("memory", { content: `Fact number ${number}` });
    await this.api("memory", { content: `Send invoices on Fridays. ${MARKUP}` });
    await this.tickd("trigger", "asker");
    await until(async () => (await this.api("digest")).waitingCount === 25);
    await until(async () => (await this.api("sessions?status=failed")).sessions.length === 4);
  }

  end() {
    for (const ending of this.endings.toReversed()) ending();
  }
}
