// One version of an entry: its body, where it came from, and why it is trusted or not.

import { entryButtons } from "../actions/entries.js";
import { h } from "../dom.js";
import { counted } from "../format.js";
import { has } from "../model.js";
import { age, badge, facts, link, meter, onward, section } from "../parts.js";
import { readStory, story } from "./story.js";

const BODY_TOKENS = 4000;
const VERSIONS_TOKENS = 2000;

const addresses = (names) => names?.map((name) => link("entry", name));

// A link is its relation and an address, in either order. An address may hold spaces.
function relation(text) {
  const parts = /^(?:(\w+) )?(.+\/.+@\d+)(?: (\w+))?$/s.exec(text);
  const words = (some) => some && h("span.soft", ` ${some.replaceAll("_", " ")} `);
  if (!parts) return h(".line", words(text));
  const [, before, address, after] = parts;
  return h(".line", words(before), link("entry", address), words(after && `${after} this`));
}

function evidence({ what, agent, weight, reason }) {
  const signed = weight > 0 ? `+${weight}` : weight < 0 ? `−${-weight}` : weight === 0 ? "0" : "";
  return h(
    ".record.weighed",
    h("div", agent && h("b", agent, " "), what, reason && h("p", reason)),
    h("span.weight", { "data-tone": weight > 0 ? "done" : weight < 0 ? "failed" : "cancelled" }, signed),
  );
}

function version(one, entry) {
  const name = `Version ${one.version}`;
  return h(
    ".record",
    { key: one.version },
    h(
      ".line",
      one.version === entry.version ? h("b", name) : link("entry", `${entry.uri}@${one.version}`, name),
      badge(one.status),
      h("span.aside", one.appended && "appended · ", one.author, " · ", age(one.age_s)),
    ),
    h("p", one.digest),
  );
}

export default {
  async load(read, name, { part }) {
    const reply = await read("get_state", {
      uris: [name],
      mode: "full",
      page: part,
      budget_tokens: BODY_TOKENS,
    });
    const entry = { ...reply.entries[0], next: reply.next_page };
    const [history, trust, told] = await Promise.all([
      read("history", { uri: entry.uri, budget_tokens: VERSIONS_TOKENS }),
      has("audit") ? read("trust", { of: `bb://board/${entry.uri}@${entry.version}` }) : null,
      readStory(read, "entry", entry.uri),
    ]);
    return { entry, history, trust, told };
  },
  render: ({ entry, history, trust, told }) => [
    h("h2", entry.digest),
    h(".buttons", entryButtons(entry)),
    facts({
      Status: [badge(entry.status), entry.pinned && badge("pinned", "ready")],
      Trust: h("span.left", meter(entry.trust / 100, entry.status), `${entry.trust} of 100`),
      Version: [
        String(entry.version),
        entry.latest && link("entry", entry.uri, `The latest is ${entry.latest}`),
      ],
      Author: entry.author && [entry.author, entry.record && h("span.soft", `${entry.record} right`)],
      Size: counted(entry.tokens, "token"),
      File: entry.file && [h("span.code", entry.file), entry.file_is && badge(entry.file_is, "paused")],
      "Superseded by": addresses(entry.successor),
      Contradicts: addresses(entry.contradicts),
      "Doubted sources": addresses(entry.doubted_sources),
    }),
    section(
      "Body",
      entry.body && h("pre.body", entry.body),
      entry.binary && h("p.soft", entry.binary),
      onward(entry.next, "part", "Read on"),
    ),
    section(
      "Provenance",
      entry.sources?.map((source) => h(".line", h("span.soft", "source "), h("span.code", source))),
      entry.links?.map(relation),
      entry.linked_from?.map(relation),
    ),
    trust
      ? section("Why this trust", trust.evidence.map(evidence))
      : section(
          "Disputes",
          entry.disputes?.map((one) => evidence({ ...one, what: "contests it" })),
        ),
    section(
      "Versions",
      history.versions.map((one) => version(one, entry)),
      history.omitted &&
        link(
          "entry",
          `${entry.uri}@${history.omitted}`,
          `and ${counted(history.omitted, "earlier version")}`,
        ),
    ),
    story(told),
  ],
};
