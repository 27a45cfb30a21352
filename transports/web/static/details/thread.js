// One thread's messages, and a place to answer.

import { composer, handled, replyButton, threadButtons } from "../actions/mail.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { reload } from "../model.js";
import { badge, body, button, facts, since } from "../parts.js";
import { changed } from "../route.js";
import { counter, turning } from "../turning.js";

const MOST_WHOLE = 50;

// The long messages that the person has asked for.
const whole = [];

function showWhole(id) {
  whole.push(id);
  reload();
}

function receipts({ need_ack: isAsked, acknowledged = [], unacknowledged = [] }) {
  const owed = isAsked && unacknowledged.length > 0;
  return [
    acknowledged.length > 0 && h("span.aside", `Acknowledged by ${acknowledged.join(", ")}`),
    owed && h("span.aside.waits", `Not yet acknowledged by ${unacknowledged.join(", ")}`),
  ];
}

function message(one, { thread, subject }) {
  const copies = ["to", "cc", "bcc"]
    .filter((name) => one[name]?.length)
    .map((name) => `${name} ${one[name].map((agent) => (agent === "*" ? "everyone" : agent)).join(", ")}`);
  const buttons = [replyButton({ ...one, thread }), one.waits && handled([one.id])].filter(Boolean);
  return h(
    "article.message",
    { key: one.id, "data-waits": one.waits, "aria-label": `${one.id} from ${one.from}` },
    h(
      ".line",
      h("b", one.from),
      h("span.aside", copies.join(" · ")),
      one.aside && badge("aside"),
      one.waits && badge("for you", "active"),
      since(one.at),
    ),
    one.subject && one.subject !== subject && h("h3", one.subject),
    one.charter && h("p.about", one.charter),
    one.body ? body(one.body, { key: one.id }) : button("Show this long message", () => showWhole(one.id)),
    one.off_topic && h("p.soft", badge("off topic", "paused"), " ", one.off_topic),
    h(".message-foot", receipts(one), buttons.length > 0 && h(".buttons", buttons)),
  );
}

// With no offset the page follows the end of the thread.
function pages(label, { offset, total, per_page: size, messages }) {
  const end = offset + messages.length;
  return turning(label, "part", `${number(offset + 1)}–${number(end)} of ${number(total)}`, {
    First: offset > size && 0,
    Earlier: offset > 0 && Math.max(0, offset - size),
    Later: end + size < total && end,
    Latest: end < total && null,
  });
}

const elsewhere = ({ waiting_elsewhere: count, waiting_from: offset }) =>
  count && h("a", { href: changed({ part: String(offset) }) }, `${counted(count, "message")} on other pages`);

export default {
  load: (read, thread, { part }) =>
    read("browse_thread", { thread, offset: counter(part), whole: whole.slice(-MOST_WHOLE) }),
  render: (shown) => [
    h("h2", shown.subject),
    h(".buttons", threadButtons(shown)),
    facts({
      State: badge(shown.state),
      "Waiting for": shown.waiting_for?.join(", "),
      "Turns left": shown.turns_left?.map(({ agent, left }) => `${agent}: ${left}`).join(", "),
      "In your mail": elsewhere(shown),
    }),
    pages("Pages, above the messages", shown),
    h(
      ".messages",
      shown.messages.map((one) => message(one, shown)),
    ),
    pages("Pages, below the messages", shown),
    composer(shown),
  ],
};
