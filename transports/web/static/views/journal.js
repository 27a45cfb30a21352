// The journal, newest first, and whether it verifies.

import { call } from "../api.js";
import { h } from "../dom.js";
import { sentence, words } from "../events.js";
import { clock, counted, number } from "../format.js";
import { icon } from "../icons.js";
import { has, model, presentNow, redraw, reload } from "../model.js";
import { button, empty, filter, onward, openable, rowLink, table, tabs, time } from "../parts.js";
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

const COLUMNS = {
  Event: ["w-time code soft", (event) => rowLink("event", event.seq, event.seq)],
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

// Whether the next step begins a new pass. Another visitor's says nothing of the journal as it is now.
let isDue = true;
// The damage that the pass was begun for.
let suspected = null;

async function verify() {
  const again = isDue || model.damage !== suspected;
  suspected = model.damage;
  isDue = false;
  try {
    return await call("verification", { again });
  } catch (error) {
    isDue ||= again;
    throw error;
  }
}

function verifyAgain() {
  isDue = true;
  reload();
  redraw();
}

function standing(found, damage) {
  if (isDue && !damage) return ["shield", "claimed", "Verifying", "From the first event."];
  // What any read has just met outranks a pass that went by that event earlier.
  const met = damage ?? (model.damage !== suspected ? model.damage : null);
  if (found.fault ?? met) return ["dispute", "failed", "Damaged", found.fault ?? met];
  if (found.state === "checking")
    return ["shield", "claimed", "Verifying", `${number(found.checked)} of ${counted(found.events, "event")} so far.`];
  const checked = `Checked since ${clock(found.began_at, presentNow())}.`;
  return ["shield", "done", "Verified", `${counted(found.checked, "event")}, up to ${found.cursor}. ${checked}`];
}

function verification(found, damage) {
  if (!found)
    return h(
      "p.note",
      "These are the events that your grant may see. Verifying the journal takes an auditor's.",
    );
  const [mark, tone, heading, text] = standing(found, damage ?? troubleDamage());
  return h(
    ".verification",
    { "data-tone": tone },
    icon(mark, tone),
    h("b", heading),
    h("span", text),
    button("Verify again", verifyAgain),
  );
}

const troubleDamage = () => (model.trouble?.code === "damaged" ? model.trouble.message : null);

export default {
  title: "Journal",
  controls: () => [tabs("types", KINDS, "Kind"), filter("by", "By agent")],
  async load(read, { types, by, page }) {
    // Damaged events cannot be listed, and the verification says why.
    const latest = await read("latest_events", { types, actor: by?.trim(), before: page, limit: PAGE }).catch(
      (error) => {
        if (error.code !== "damaged") throw error;
        return { damage: (model.damage = error.message) };
      },
    );
    const checked = has("audit") ? await verify() : null;
    return { ...latest, checked, unfinished: checked?.state === "checking" };
  },
  render: ({ events, before, checked, damage }) => [
    verification(checked, damage),
    damage
      ? h("p.error", { role: "alert" }, damage)
      : events.length
        ? table(COLUMNS, events, (event) => ({ key: event.seq, ...openable("event", event.seq) }))
        : empty("journal", "No event matches", before && "There may be some further back."),
    onward(before, "page", "Older"),
  ],
};
