// The journal, newest first, and whether it verifies.

import { call } from "../api.js";
import { h } from "../dom.js";
import { sentence, words } from "../events.js";
import { counted, moment, number } from "../format.js";
import { act, openDialog } from "../forms.js";
import { icon } from "../icons.js";
import { has } from "../model.js";
import { button, empty, filter, onward, table, tabs, time } from "../parts.js";
import { changed } from "../route.js";

const PAGE = 100;
const KINDS = [
  ["", "All"],
  ["task.*", "Tasks"],
  ["paths.*", "Paths"],
  ["entry.*,trust.*", "Entries"],
  ["mail.*,thread.*", "Mail"],
  ["grant.*,call.*,setting.*,content.*", "Access"],
];

function inspect(event) {
  const content = [h("pre.body.code", JSON.stringify(event, null, 2))];
  openDialog({ id: `event ${event.seq}`, title: `Event ${number(event.seq)}`, content });
}

const COLUMNS = {
  Event: [
    "w-time",
    (event) =>
      h(
        "button.plain.code.stop",
        { type: "button", title: "Show the whole event", onclick: () => inspect(event) },
        event.seq,
      ),
  ],
  Time: [
    "w-clock soft mid-only",
    (event) =>
      h(
        "a",
        { href: changed({ at: event.seq, page: null }), title: "Show the board as it was then" },
        time(event.at),
      ),
  ],
  What: ["", (event) => [sentence(event), h("span.aside", words(event))]],
  Type: ["w-type code soft wide-only", (event) => event.type],
  Via: ["w-time soft wide-only", (event) => event.via],
};

function verification(found) {
  if (!found)
    return h(
      "p.note",
      "These are the events that your grant may see. Verifying the journal takes an auditor's.",
    );
  const [mark, tone, heading, text] = {
    verified: [
      "shield",
      "done",
      "Verified",
      `${counted(found.checked, "event")}, up to ${found.cursor}. This pass began ${moment(found.began_at)}.`,
    ],
    checking: [
      "shield",
      "claimed",
      "Verifying",
      `${number(found.checked)} of ${counted(found.events, "event")} so far.`,
    ],
    damaged: ["dispute", "failed", "Damaged", found.fault],
  }[found.state];
  const again = () => act("verification", { again: true }, () => "Verifying from the first event.");
  return h(
    ".verification",
    { "data-tone": tone },
    icon(mark, tone),
    h("b", heading),
    h("span", text),
    button("Verify again", again),
  );
}

export default {
  title: "Journal",
  controls: () => [tabs("types", KINDS, "Kind"), filter("by", "By agent")],
  async load(read, { types, by, page }) {
    const checked = has("audit") ? await call("verification") : null;
    // Damaged events cannot be listed, and the verification says why.
    const latest = await read("latest_events", { types, actor: by?.trim(), before: page, limit: PAGE }).catch(
      (error) => {
        if (error.code !== "damaged") throw error;
        return { damage: error.message };
      },
    );
    return { ...latest, checked, unfinished: checked?.state === "checking" };
  },
  render: ({ events, before, checked, damage }) => [
    verification(checked),
    damage
      ? h("p.error", { role: "alert" }, damage)
      : events.length
        ? table(COLUMNS, events, (event) => ({ key: event.seq }))
        : empty("journal", "No event matches", before && "There may be some further back."),
    onward(before, "page", "Older"),
  ],
};
