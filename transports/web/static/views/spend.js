// What the work has cost: over time, by agent, model and task, and against the budgets.

import { budgetName, limitButton, newBudgetButton, priceButton, removeBudgetButton } from "../actions/budgets.js";
import { bar, columns, MEASURES, shares } from "../charts.js";
import { h } from "../dom.js";
import { counted, day, minute, number } from "../format.js";
import { has } from "../model.js";
import { badge, empty, link, offsetOf, pager, tabs } from "../parts.js";
import { changed } from "../route.js";
import { figure, figures, group } from "../sheet.js";

const FIRST = 8;
const PAGE = 50;
const DAY_S = 86_400;
const PERIODS = [
  ["", "24 hours"],
  ["week", "7 days"],
  ["month", "30 days"],
  ["all", "All time"],
];
const UNITS = [
  ["", "Cost"],
  ["tokens", "Tokens"],
];
const BY = { agent: "Agent", model: "Model", task: "Task" };
const STATES = { spent: ["spent", "failed"], low: ["nearly spent", "paused"] };

const unitOf = (params) => (params.unit === "tokens" ? "tokens" : "usd");
const byOf = (params) => (Object.hasOwn(BY, params.by ?? "") ? params.by : null);

export function spender(by, { name, title }) {
  if (!name) return h("span.soft", "Outside any task");
  return by === "task" ? [link("task", name), title && h("span.soft", " ", title)] : name;
}

export const budgetBar = ({ used, limit, state }) =>
  bar(Number(limit) ? used / limit : 1, { tone: STATES[state[0]]?.[1], hasTrack: true });

function budget(one) {
  const [words, tone] = STATES[one.state[0]] ?? [];
  return h(
    "li.budget",
    { key: `${one.unit} ${one.topic}` },
    h("span", h("b", budgetName(one)), " ", words && badge(words, tone)),
    budgetBar(one),
    h("span", `${one.used_text} of ${one.limit_text}`, !one.topic && h("span.soft", " today")),
    h(".buttons", priceButton(one), limitButton(one), removeBudgetButton(one)),
    one.unpriced.length > 0 && h("p.soft", `It leaves out ${one.unpriced.join(", ")}, whose price is unknown.`),
  );
}

const budgets = (all) =>
  group(
    "Budgets",
    { end: newBudgetButton() },
    h("ul.card.budgets", all.length ? all.map(budget) : h("li.none", has("audit") ? "No budget is set." : "None is set for your topics alone.")),
  );

function overTime(chart, unit) {
  const [measure, days] = [MEASURES[unit], chart.step_s / DAY_S];
  const step = days < 1 ? "hour" : days === 1 ? "day" : counted(days, "day");
  const bars = chart.bars.map(({ start, day: date, spend }) =>
    date
      ? { spend, label: day(Date.parse(`${date}T12:00`)), name: `${days > 1 ? "From " : ""}${date}` }
      : { spend, label: minute(start), name: `${day(start)}, ${minute(start)}` },
  );
  const daily = days === 1 && chart.budgets.find((one) => !one.topic && one.unit === unit);
  const limit = daily ? { value: Number(daily.limit), label: `Today's budget: ${daily.limit_text}` } : null;
  const heading = `${measure.name} for each ${step}`;
  const label = `${heading}, ${measure.words(chart.spend)} in all. The table below has the figures.`;
  const row = ({ name, spend }) =>
    h(
      "tr",
      { key: name },
      h("th", { scope: "row" }, name),
      Object.values(MEASURES).map((one) => h("td.end", spend ? one.words(spend) : h("span.soft", "no usage"))),
    );
  const head = h(
    "tr",
    h("th", { scope: "col" }, days < 1 ? "Hour" : "Day"),
    Object.values(MEASURES).map((one) => h("th.end", { scope: "col" }, one.name)),
  );
  const isUnsure = bars.some(({ spend }) => spend && (measure.size(spend) === undefined || measure.isFloor(spend)));
  return group(
    heading,
    { aside: days >= 1 && "days of UTC", end: isUnsure && h("span.aside", "? is usage of unknown size") },
    h(
      ".card",
      h(".chart", columns(bars, measure, { label, limit })),
      h(
        "details.as-table",
        h("summary", "Show as a table"),
        h("table.shares", h("thead", head), h("tbody", bars.toReversed().map(row))),
      ),
    ),
  );
}

function breakdown(by, { total, rows }, params) {
  const isAlone = byOf(params);
  const end = isAlone
    ? h("a", { href: changed({ by: null, page: null }) }, "Back to the overview")
    : total > rows.length && h("a", { href: changed({ by }) }, `See all ${number(total)}`);
  return group(
    `By ${by}`,
    { aside: isAlone || total === rows.length ? number(total) : `${rows.length} of ${number(total)}`, end },
    h(".card", shares(BY[by], rows, MEASURES[unitOf(params)], (one) => spender(by, one))),
    isAlone && pager(total, PAGE),
  );
}

export function costFigure(spend, label = "Cost") {
  const [, floor, amount, estimate] = /^(at least )?(.*?)( \(estimate\))?$/.exec(spend);
  return figure(label, [floor && h("small", floor), amount, estimate && h("small", estimate)]);
}

export const silence = (attempts) =>
  attempts > 0 &&
  h("p.soft", `${counted(attempts, "attempt")} reported no usage, so ${attempts === 1 ? "its" : "their"} cost is unknown.`);

function head({ spend, attempts_without_usage: silent }) {
  return h(
    ".summary",
    figures(costFigure(spend.cost), costFigure(MEASURES.tokens.words(spend), "Tokens")),
    silence(silent),
  );
}

export default {
  title: "Spend",
  controls: () => [tabs("period", PERIODS, "Period"), tabs("unit", UNITS, "Measure")],
  load: (read, params) =>
    read("spend_chart", {
      period: params.period,
      unit: unitOf(params),
      ...(byOf(params) ? { offset: offsetOf(params, PAGE), limit: PAGE } : { limit: FIRST }),
    }),
  render(chart, params) {
    const part = (by) => breakdown(by, chart.by[by], params);
    if (byOf(params)) return h(".sheet", part(params.by));
    return h(
      ".sheet",
      chart.paused.length > 0 && h("p.error", "A budget is spent. The tasks that it covers do not start."),
      chart.spend && head(chart),
      budgets(chart.budgets),
      chart.spend
        ? [overTime(chart, unitOf(params)), h(".pair", part("agent"), part("model")), part("task")]
        : h(".card", empty("spend", "No usage in this period", "It appears here as agents work and report it.")),
    );
  },
};
