// The bill, as charts.

import { get, Refused } from "../api.js";
import { filter } from "../controls.js";
import { h } from "../dom.js";
import { counted, day, dollars } from "../format.js";
import { agentLink, facts, faint, folded, section, table } from "../parts.js";

const DAY_MS = 86_400_000;
const MOST_DAYS = 400;
const MOST_BARS = 20;
const MOST_ROWS = 500;

/** @type {(row: CostRow) => string} */
function apart({ callsOfUnknownCost, estimatedTokens, estimatedCostUsd }) {
  const unknown = callsOfUnknownCost > 0 && `${counted(callsOfUnknownCost, "call")} of unknown cost`;
  const estimated =
    estimatedTokens > 0 && `an estimated ${counted(estimatedTokens, "token")}, ${dollars(estimatedCostUsd)}`;
  return [unknown, estimated].filter(Boolean).join("; ");
}

/** By dollars, or by tokens where no price is known. @type {(costs: Costs) => (row: CostRow | undefined) => number} */
function shareOfLargest({ rows, total }) {
  const size = (/** @type {CostRow} */ row) => (total.knownCostUsd > 0 ? row.knownCostUsd : row.tokens);
  const largest = rows.reduce((most, row) => Math.max(most, size(row)), 0);
  return (row) => (row && largest > 0 ? size(row) / largest : 0);
}

/** @type {(date: string) => string} */
const dayOf = (date) => day(`${date}T12:00`);

/** @type {(costs: Costs, name: string, label: (key: string) => View, most: number) => View} */
function bars(costs, name, label, most) {
  const share = shareOfLargest(costs);
  /** @type {Record<string, (row: CostRow) => View>} */
  const columns = {
    [name]: ({ key }) => label(key),
    Cost: (row) => [dollars(row.knownCostUsd), h("span.bar", { "--share": share(row) })],
    Tokens: ({ tokens }) => tokens.toLocaleString("en"),
    ...(apart(costs.total) && { "Apart from that": apart }),
  };
  const rest = costs.rows.slice(most);
  return [
    table(costs.rows.slice(0, most), ({ key }) => key, columns, "Nothing was spent."),
    rest.length > 0 &&
      folded(
        `${rest.length} more`,
        table(rest.slice(0, MOST_ROWS), ({ key }) => key, columns, ""),
        rest.length > MOST_ROWS && faint("The command tickd cost lists them all."),
      ),
  ];
}

/** @type {(costs: Costs) => View} */
function columnsByDay(costs) {
  const share = shareOfLargest(costs);
  const count = Math.min(MOST_DAYS, (Date.parse(costs.to) - Date.parse(costs.from)) / DAY_MS + 1);
  const dates = Array.from({ length: count }, (_, index) =>
    new Date(Date.parse(costs.to) - (count - 1 - index) * DAY_MS).toISOString().slice(0, 10),
  );
  const rows = new Map(costs.rows.map((row) => [row.key, row]));
  const column = (/** @type {string} */ date) =>
    h("i", {
      "--share": share(rows.get(date)),
      title: `${dayOf(date)}: ${dollars(rows.get(date)?.knownCostUsd ?? 0)}`,
    });
  const dearest = costs.rows.find((row) => share(row) === 1);
  return h(
    "div.card",
    dearest &&
      faint(
        `The most was on ${dayOf(dearest.key)}: ${dollars(dearest.knownCostUsd)}, ${counted(dearest.tokens, "token")}.`,
      ),
    h("div.columns", { role: "img", "aria-label": "Cost by day" }, dates.map(column)),
    h("div.axis.faint", h("span", dayOf(dates[0])), count > 1 && h("span", dayOf(costs.to))),
  );
}

/** @type {(place: Place, agent?: string) => Promise<() => View>} */
export async function bill(place, agent) {
  const { from, to } = place.query;
  const dates = (/** @type {Place} */ shown) =>
    h("div.filters", filter("From", "from", shown, "date"), filter("To", "to", shown, "date"));
  /** @type {Costs[] | Refused} */
  const bills = await Promise.all(["day", "agent", "model"].map((by) => get(["costs"], { from, to, by, agent }))).catch(
    (error) => {
      if (error instanceof Refused && error.status === 400) return error;
      throw error;
    },
  );
  // A date that is being typed is a wrong one until its last digit.
  if (bills instanceof Refused) return () => [dates(place), faint("Give two days, the earlier one first.")];
  const [days, agents, models] = bills;
  const { total } = days;
  return () => [
    dates({ ...place, query: { from: days.from, to: days.to } }),
    faint("Days are those of the workspace's time zone."),
    facts({
      Total: dollars(total.knownCostUsd),
      Tokens: total.tokens.toLocaleString("en"),
      "Of that, evals": total.rehearsalCostUsd > 0 && dollars(total.rehearsalCostUsd),
      "Apart from that": apart(total),
    }),
    section("By day", columnsByDay(days), folded("As a table", bars(days, "Day", dayOf, MOST_DAYS))),
    !agent && section("By agent", bars(agents, "Agent", agentLink, MOST_BARS)),
    section("By model", bars(models, "Model", String, MOST_BARS)),
  ];
}

/** @type {(place: Place) => Promise<Page>} */
export async function costs(place) {
  const charts = await bill(place);
  return { title: "Cost", view: () => [h("h1", "Cost"), charts()] };
}
