// The list of what needs a person, with the action beside each.

import { budgetName, limitButton, priceButton } from "../../actions/budgets.js";
import { action } from "../../actions/core.js";
import { entryButtons } from "../../actions/entries.js";
import { gateButton } from "../../actions/gates.js";
import { mailButtons, threadButtons } from "../../actions/mail.js";
import { taskButtons } from "../../actions/tasks.js";
import { h } from "../../dom.js";
import { counted, number } from "../../format.js";
import { tell } from "../../forms.js";
import { icon, stateIcon } from "../../icons.js";
import { isPast } from "../../model.js";
import { badge, body, button, since } from "../../parts.js";
import { changed, here, to } from "../../route.js";
import { group, item } from "../../sheet.js";
import { cause } from "../landing.js";

const FIRST = 5;

// Each kind's heading, and the view that has those beyond the board's limit.
const KINDS = {
  landing: ["Landing", "landing"],
  budget: ["Budgets", "spend"],
  question: ["Questions", "tasks", { state: "parked" }],
  mail: ["Mail", "threads"],
  paused: ["Paused threads", "threads"],
  failed: ["Failed tasks", "tasks", { state: "failed" }],
  parked: ["Parked tasks", "tasks", { state: "parked" }],
  stuck: ["Holding others up", "tasks", { state: "blocked" }],
  gate: ["Closed gates", "schedules"],
  import: ["Unfinished imports"],
  review: ["Waiting for review", "review"],
  dispute: ["Disputed entries", "entries"],
  peer: ["Other boards"],
};

const goTo = (label, view, params) => h("a.button", { key: label, href: to(view, params) }, label);

const withoutTitle = (text, title) => (text.startsWith(`${title}: `) ? text.slice(title.length + 2) : text);

const task = ({ task: one, kind, key, text }) => ({
  opens: ["task", one.id],
  mark: stateIcon(one.state === "blocked" ? "paused" : one.state),
  title: one.title,
  aside: [h("span.code", one.id), kind === "review" && one.agent && ` · ${one.agent}`],
  text: kind === "review" ? one.digest : kind !== "question" && withoutTitle(text, one.title),
  // It is answered from here, so none of it is cut.
  more: kind === "question" && body(text, { key }),
  buttons: [kind === "review" && goTo("Review", "review", { task: one.id }), taskButtons(one)],
});

const message = ({ message: one }) => ({
  opens: ["thread", one.thread],
  mark: icon("mail", "claimed"),
  title: one.subject ?? `From ${one.from}`,
  aside: one.subject && one.from,
  text: one.body,
  buttons: mailButtons(one),
});

const thread = ({ thread: one }) => ({
  opens: ["thread", one.thread],
  mark: stateIcon("paused"),
  title: one.subject,
  aside: counted(one.messages, "message"),
  text: [`${one.last.from}: `, one.last.body],
  buttons: threadButtons(one),
});

const entry = ({ entry: one }) => ({
  opens: ["entry", one.uri],
  mark: icon("dispute", "contested"),
  title: one.digest,
  aside: h("span.code", one.uri),
  // The need's position is that of the version, not of the dispute.
  at: null,
  text: one.disputes?.map((own) => [`${own.agent}: `, own.reason, " "]),
  buttons: entryButtons(one),
});

const gate = ({ gate: one, text }) => ({
  opens: ["gate", one.gate],
  mark: icon("gate", "paused"),
  title: one.gate,
  text,
  buttons: gateButton(one),
});

const budget = ({ budget: one, text }) => ({
  mark: icon("spend", one.state[0] === "spent" ? "failed" : "paused"),
  title: budgetName(one),
  text,
  buttons: [goTo("See spend", "spend"), one.state[0] === "unpriced" ? priceButton(one) : limitButton(one)],
});

// The clipboard is there only for a page that is local or has HTTPS.
const copyButton = (command) =>
  navigator.clipboard &&
  button("Copy command", () =>
    navigator.clipboard.writeText(command).then(
      () => tell("Copied."),
      () => tell("The browser did not allow it. Select the command and copy it.", true),
    ),
  );

function offered({ key, action: { label, operation, view, arguments: given } }) {
  if (!operation) return goTo(label, view, given);
  return !isPast() && action(label, { id: `need ${key}`, operation, expects: given, told: () => `${label}: done.` });
}

// Any other kind, a plug-in's too.
function plain(need) {
  const [first, ...rest] = need.text.split("\n");
  const isLanding = need.kind === "landing" && !need.action;
  return {
    mark: isLanding ? icon("landing", "failed") : stateIcon("paused"),
    title: need.id,
    text: need.stopped ? `Landing has stopped. ${cause(need.stopped)}.` : first,
    more: !isLanding && [
      rest.length > 0 && body(rest.join("\n"), { plain: true, key: need.key }),
      !need.action && need.command && h("code.command", need.command),
    ],
    buttons: isLanding ? goTo("See why", "landing") : need.action ? offered(need) : need.command && copyButton(need.command),
  };
}

const THINGS = Object.entries({ task, message, thread, entry, gate, budget });

function row(need) {
  const [, describe = plain] = THINGS.find(([name]) => need[name]) ?? [];
  const { aside, at = need.at, ...rest } = describe(need);
  return item({ key: need.key, ...rest, aside: [aside, aside && at && " · ", at && since(at)] });
}

// One group for each kind and urgency, so that nothing stands above what is more urgent.
export function needGroups({ needs, partial }) {
  // Among equals the kinds keep their places, so that no button moves because something has joined another group.
  const place = ({ kind }) => Object.keys(KINDS).indexOf(kind);
  const ordered = needs.toSorted((one, other) => one.priority - other.priority || place(one) - place(other));
  const groups = [...Map.groupBy(ordered, (need) => `${need.priority} ${need.kind}`)];
  return groups.map(([key, found], index) => {
    const [{ kind, priority }] = found;
    const [name, view, params] = Object.hasOwn(KINDS, kind) ? KINDS[kind] : [kind.replace(/^./u, (one) => one.toUpperCase())];
    const earlier = groups.slice(0, index).filter(([, [one]]) => one.kind === kind).length;
    const shown = here().params.all === key ? found : found.slice(0, FIRST);
    const isCut = partial.includes(kind);
    const end =
      shown.length < found.length
        ? h("a", { href: changed({ all: key }) }, `Show ${number(found.length - shown.length)} more`)
        : isCut && (view ? h("a", { href: to(view, params) }, "See the older ones") : "Older ones follow as these are settled");
    return group(
      name + (["", ", less urgent"][earlier] ?? ", least urgent"),
      {
        aside: [isCut && "the newest ", number(found.length), priority === 0 && [" ", badge("stops work", "failed")]],
        end,
      },
      h("ul.card", shown.map(row)),
    );
  });
}
