// One event, with nothing left out.

import { h } from "../dom.js";
import { sentence } from "../events.js";
import { moment } from "../format.js";
import { body, facts, section } from "../parts.js";
import { changed } from "../route.js";

const json = (value) => body(JSON.stringify(value, null, 2), { plain: true });
const code = (text) => text && h("span.code", text);
const field = ([name, value]) => section(`Text: ${name}`, typeof value === "string" ? body(value) : json(value));

export default {
  load: (read, seq) => read("whole_event", { seq: Number(seq) }),
  render: ({ event, hash, record }) => [
    h("h2", sentence(event)),
    h(".buttons", h("a.button", { href: changed({ at: event.seq, page: null }) }, "Show the board then")),
    facts({
      Time: moment(event.at),
      Type: code(event.type),
      Topic: event.topic,
      Rule: event.by,
      Via: event.via,
      Grant: record && (record.grant ?? "none"),
      Hash: code(hash),
      Text: event.erased && "erased",
    }),
    Object.entries(event.text ?? {}).map(field),
    event.data.artifact && h("p.soft", "Its long body is kept beside the journal. Open what it names to read it."),
    record ? section("As journaled", json(record)) : section("Data", json(event.data)),
    !record && h("p.soft", "Only an operator or an auditor sees its grant and its hashes."),
  ],
};
