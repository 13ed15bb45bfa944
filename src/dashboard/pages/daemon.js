// A daemon's state and buttons, its timeline, and making up for slots.

import { send } from "../api.js";
import { action, checkbox, field, form } from "../controls.js";
import { h } from "../dom.js";
import { counted, day, dollars, hour, range, spaced } from "../format.js";
import { faint, folded, tone } from "../parts.js";
import { href } from "../place.js";

/** @type {(daemon: Daemon) => string} */
export function daemonState({ parked, currentSession, done, active }) {
  if (parked) return "parked";
  if (currentSession) return currentSession.status;
  if (done) return "done";
  return active ? "active" : "paused";
}

/** @type {(daemon: Daemon) => View} */
export function daemonActions({ name, active }) {
  const post = (/** @type {string} */ verb) => send(["agents", name, "daemon", verb]);
  return h(
    "div.row.tight",
    action("Run now", async () => `The tick of ${name} is ${(await post("trigger")).outcome}.`),
    active
      ? action("Pause", () => post("stop").then(() => `Paused ${name}.`))
      : action("Unpause", () => post("start").then(() => `Unpaused ${name}.`)),
  );
}

/** Every slot, whether it ran or not, with the newest day first. @type {(slots: Slot[]) => View} */
export function timeline(slots) {
  if (slots.length === 0) return faint("No slot has come due yet.");
  const withSeconds = slots.some(({ at }) => Date.parse(at) % 60_000 !== 0);
  const mark = (/** @type {Slot} */ { at, status, sessionId, count }) =>
    h(
      `a.slot.${tone(status)}`,
      { key: at, href: href(["sessions", sessionId]) },
      hour(at, withSeconds),
      h("small", count > 1 ? `${count} ${spaced(status)}` : spaced(status)),
    );
  const days = [...Map.groupBy(slots, ({ at }) => day(at))];
  return h(
    "div.timeline",
    days.map(([name, own]) => h("div", { key: name }, h("h3", name), h("div.slots", own.toReversed().map(mark)))),
  );
}

/** @type {(name: string, values: FormData) => Promise<string>} */
async function startBackfill(name, values) {
  const instant = (/** @type {string} */ key) => new Date(String(values.get(key))).toISOString();
  const asked = {
    from: instant("from"),
    to: instant("to"),
    deliver: values.has("deliver"),
    force: values.has("force"),
  };
  if (asked.from > asked.to) throw new Error("From must be earlier than To.");
  /** @type {BackfillPlan} */
  const plan = await send(["agents", name, "backfill"], { ...asked, dryRun: true });
  const doubtful = plan.needForce > 0 ? ` ${counted(plan.needForce, "slot")} may have run already.` : "";
  if (!plan.first) throw new Error(`No slot would run.${doubtful}`);
  const slots = `${counted(plan.count, "slot")}, ${range(plan.first, plan.last)}`;
  if (!confirm(`Run ${slots}? Tools and commands really run. Likely: ${dollars(plan.likelyCostUsd)}.`)) {
    throw new Error("Nothing was started.");
  }
  await send(["agents", name, "backfill"], asked);
  return `Started ${slots}.`;
}

/** @type {(daemon: Daemon) => View} */
export function backfill({ name, backfill: running }) {
  if (running) {
    const cancel = action("End the backfill", () => send(["agents", name, "backfill", "cancel"]).then(() => "Ended."));
    return h(
      "div.callout.busy",
      h(
        "p",
        `A backfill has begun ${running.begun} of ${counted(running.count, "slot")}. `,
        running.waitsFor && `It waits for ${running.waitsFor}.`,
      ),
      cancel,
    );
  }
  const moment = { type: "datetime-local", required: true };
  const fields = [
    field("From", "from", moment),
    field("To", "to", moment),
    checkbox("Deliver the results", "deliver"),
    checkbox("Also slots that may have run", "force"),
  ];
  return folded(
    "Backfill",
    form("Start the backfill", (values) => startBackfill(name, values), fields),
  );
}
