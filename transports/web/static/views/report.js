// The morning report: what came of a period, and what it cost.

import { MEASURES, shares } from "../charts.js";
import { h } from "../dom.js";
import { counted, moment, number, span } from "../format.js";
import { stateIcon } from "../icons.js";
import { isPast, model, reload } from "../model.js";
import { button, empty, link, tabs } from "../parts.js";
import { changed, to } from "../route.js";
import { figure, figures, group, item } from "../sheet.js";
import { costFigure, silence, spender } from "./spend.js";

const BUDGET_TOKENS = 20_000;
const FIRST = 10;
// It reads the whole journal, so it is kept for this many times as long as it took.
const KEPT_TIMES = 30;
const MOST_ROWS = 200;
const PERIODS = [
  ["", "12 hours"],
  ["24h", "24 hours"],
  ["3d", "3 days"],
  ["7d", "7 days"],
  ["all", "All time"],
];
const WORK = {
  Done: (row) => number(row.done),
  Held: (row) => span(row.held_s),
  Waited: (row) => span(row.waited_s),
  Retries: (row) => number(row.retries),
  Failures: (row) => number(row.failures),
  Expiries: (row) => number(row.expiries),
};
const PATHS = {
  Refusals: (row) => (row.refusals === undefined ? "not shown" : number(row.refusals)),
  Waits: (row) => number(row.waits),
  Waited: (row) => span(row.waited_s),
};

let kept = null;

// Later pages name the first one's period, which would otherwise move on.
async function whole(read, since) {
  const report = await read("report", { since, budget_tokens: BUDGET_TOKENS });
  const exact = (atMs) => atMs && new Date(atMs).toISOString();
  const period = { since: exact(report.since), until: exact(report.until), budget_tokens: BUDGET_TOKENS };
  for (let page = report.next_page; page; ) {
    const more = await read("report", { ...period, page });
    for (const [name, rows] of Object.entries(more))
      if (Array.isArray(rows)) report[name] = [...(report[name] ?? []), ...rows];
    page = more.next_page;
  }
  return report;
}

async function load(read, { since = "12h", at }) {
  const [key, began] = [`${since} ${at}`, Date.now()];
  if (kept?.key !== key || (!at && began > kept.until)) {
    const report = await whole(read, since === "all" ? null : since);
    kept = { key, report, until: began + KEPT_TIMES * (Date.now() - began) };
  }
  return kept.report;
}

function refresh() {
  kept = null;
  reload();
}

// A list shows its first rows until it is asked for whole. `total` may be more than the report has.
function listed(heading, rows = [], params, draw, { total = rows.length, rest } = {}) {
  if (!rows.length) return null;
  const shown = params.all === heading ? rows : rows.slice(0, FIRST);
  const end =
    shown.length < rows.length
      ? h("a", { href: changed({ all: heading }) }, `Show ${number(rows.length - shown.length)} more`)
      : rest;
  const aside = shown.length < total ? `${number(shown.length)} of ${number(total)}` : number(total);
  return group(heading, { aside, end }, draw(shown));
}

function outcomes(heading, rows, total, state, params, hasCost) {
  const row = (one) =>
    item({
      key: one.id,
      opens: ["task", one.id],
      mark: stateIcon(one.state),
      title: one.title,
      aside: [h("span.code", one.id), one.agent && ` · ${one.agent}`, one.state !== state && ` · now ${one.state}`],
      text: [
        one.commit && [h("span.code", one.commit), ` on ${one.target}, ${counted(one.files, "file")}. `],
        one.setbacks && counted(one.setbacks, "setback") + (one.why ? ": " : "."),
        one.why,
      ],
      buttons: hasCost && h("span.aside", one.cost === "unknown" ? "cost unknown" : one.cost),
    });
  const rest = total > rows?.length && h("a", { href: to("tasks", { state }) }, "See the rest in Tasks");
  return listed(heading, rows, params, (shown) => h("ul.card", shown.map(row)), { total, rest });
}

function cost(by, report, params) {
  const told = [report.finished, report.failed, report.set_back].flatMap((rows) => rows ?? []);
  const titles = new Map(told.map((one) => [one.id, one.title]));
  const rows = report[`spend_by_${by}`]?.map((spend) => ({ name: spend[by] ?? "", title: titles.get(spend.task), spend }));
  const draw = (shown) => h(".card", shares(`${by[0].toUpperCase()}${by.slice(1)}`, shown, MEASURES.usd, (one) => spender(by, one)));
  return listed(`Cost by ${by}${rows?.length === MOST_ROWS ? ", the dearest" : ""}`, rows, params, draw, { rest: h("a", { href: to("spend") }, "Spend") });
}

function counts(heading, first, rows, cells, params) {
  const name = (row) => row[first.toLowerCase()];
  const line = (row) =>
    h(
      "tr",
      { key: name(row) },
      h("th", { scope: "row" }, first === "Path" ? link("path", name(row)) : name(row)),
      Object.values(cells).map((cell) => h("td.end", cell(row))),
    );
  const head = h("tr", h("th", { scope: "col" }, first), Object.keys(cells).map((one) => h("th.end", { scope: "col" }, one)));
  const draw = (shown) =>
    h(
      ".card.sideways",
      { tabindex: 0, role: "group", "aria-label": `${heading}, as a table` },
      h("table.shares.counts", h("thead", head), h("tbody", shown.map(line))),
    );
  return listed(heading, rows, params, draw);
}

function head({ since, until, summary }) {
  const waiting = Object.values(model.shown.needs).reduce((sum, count) => sum + count, 0);
  return h(
    ".summary",
    h(
      ".period",
      h("span.soft", `From ${since ? moment(since) : "the beginning"} to ${moment(until)}`),
      !isPast() && button("Refresh", refresh),
    ),
    figures(
      h("a.tile", { href: to("home") }, h("span", "Needs you"), h("b", number(waiting))),
      figure("Done", number(summary.done)),
      summary.landed > 0 && figure("Landed", number(summary.landed)),
      figure("Failed", number(summary.failed)),
      figure("Set back", number(summary.set_back)),
    ),
    summary.spend &&
      figures(
        costFigure(summary.spend.cost),
        summary.cost_each && costFigure(summary.cost_each, `For each task ${summary.landed ? "landed" : "done"}`),
      ),
    silence(summary.attempts_without_usage),
  );
}

export default {
  title: "Report",
  controls: () => tabs("since", PERIODS, "Period"),
  load,
  render(report, params) {
    const { summary, finished = [] } = report;
    const list = (heading, rows, total, state) => outcomes(heading, rows, total, state, params, summary.spend);
    // A lander only files logs.
    const workers = report.agents?.filter(({ agent, tokens, ...figures }) => Object.values(figures).some(Boolean));
    const [landed, others] = [true, false].map((has) => finished.filter((one) => Boolean(one.commit) === has));
    return h(
      ".sheet",
      head(report),
      !report.agents?.length && h(".card", empty("report", "No work was done in this period")),
      list("Failed", report.failed, summary.failed, "failed"),
      list("Landed", landed, summary.landed, "done"),
      list(landed.length ? "Done, with nothing landed" : "Done", others, Math.max(others.length, summary.done - summary.landed), "done"),
      list("Set back", report.set_back, summary.set_back),
      cost("task", report, params),
      summary.spend && h(".pair", cost("agent", report, params), cost("model", report, params)),
      counts("Work by agent", "Agent", workers, WORK, params),
      counts("Work by topic", "Topic", report.topics, WORK, params),
      counts("Most contended paths", "Path", report.paths, PATHS, params),
    );
  },
};
