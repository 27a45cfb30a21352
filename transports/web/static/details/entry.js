// One version of an entry: its body, where it came from, and why it is trusted or not.

import { entryButtons } from "../actions/entries.js";
import { h } from "../dom.js";
import { counted, number } from "../format.js";
import { has } from "../model.js";
import { age, badge, body, facts, link, meter, remark, section, since } from "../parts.js";
import { counter, numbered, turning } from "../turning.js";
import { readStory, story } from "./story.js";

const SAID = {
  endorse: ["endorses", "endorse"],
  contest: ["contests", "contest"],
  verified: ["verified it", "verified"],
  refuted: ["refuted it", "refuted"],
};

const more = (count, what) => count > 0 && h("span.soft", `and ${number(count)} ${what}`);

// What is left out of a list stands at its end, in words.
const addresses = (names) =>
  names.map((name) => (/@\d+$/.test(name) ? link("entry", name) : h("span.soft", name)));

const words = (rel) => rel.replaceAll("_", " ");

const provenance = ({ sources, links, linked_from: heirs, earlier }) => [
  sources.map((source) => h(".line", h("span.soft", "source"), h("span.code", source))),
  more(earlier.appends, "earlier appends, with any sources of theirs"),
  links.map(({ rel, address }) => h(".line", h("span.soft", words(rel)), link("entry", address))),
  more(earlier.links, "earlier links"),
  heirs.map(({ rel, address }) => h(".line", link("entry", address), h("span.soft", `${words(rel)} this`))),
  more(earlier.linked_from, "earlier links to it"),
];

const opinion = ({ seq, at, agent, said, reason, evidence }) =>
  h(
    ".record",
    { key: seq },
    h(".line", h("b", agent), badge(...SAID[said]), h("span.aside", since(at))),
    remark(reason),
    evidence.map(({ text, is_entry: isEntry }) =>
      h(".line.evidence", h("span.soft", "evidence"), isEntry ? link("entry", text) : h("span.code", text)),
    ),
  );

function weight({ what, agent, weight: size }) {
  const signed = size > 0 ? `+${size}` : size < 0 ? `−${-size}` : size === 0 ? "0" : "";
  return h(
    ".weighed",
    h("div", agent && h("b", agent, " "), what),
    h("span.weight", { "data-tone": size > 0 ? "done" : size < 0 ? "failed" : "cancelled" }, signed),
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

function versionsOf({ entry, versions, versions_page: page, versions_pages: pages }) {
  const where = `${versions[0].version}–${versions.at(-1).version} of ${number(entry.latest ?? entry.version)}`;
  return [
    versions.map((one) => version(one, entry)),
    turning("Pages of versions", "versions", where, numbered(page, pages, ["Newest", "Newer", "Older", "Oldest"])),
  ];
}

function bodyOf({ entry, part, parts }) {
  const where = `Part ${number(part + 1)} of ${number(parts)}`;
  const turn = (side) => turning(`Parts, ${side} the body`, "part", where, numbered(part, parts));
  const saving = `A file of ${entry.binary} that is not text. \`tallyboard note get --out FILE\` saves it.`;
  return [
    turn("above"),
    entry.erased && h("p.soft", "Its text has been erased."),
    // A part may begin anywhere, so it cannot be read as Markdown.
    entry.body && body(entry.body, { plain: parts > 1 || entry.uri.split("/")[1] === "output" }),
    entry.binary && h("p.soft", saving),
    turn("below"),
  ];
}

export default {
  async load(read, uri, { part, versions }) {
    const shown = await read("show_entry", { uri, part: counter(part), versions: counter(versions) });
    // All the rest is about this very version, whatever has been written meanwhile.
    const address = `bb://board/${shown.entry.uri}@${shown.entry.version}`;
    const [trust, told, file] = await Promise.all([
      has("audit") ? read("trust", { of: address }) : null,
      readStory(read, "entry", address),
      shown.entry.file ? read("get_state", { uris: [address], mode: "ref" }) : null,
    ]);
    return { shown, trust, told, fileIs: file?.entries[0].file_is };
  },
  render({ shown, trust, told, fileIs }) {
    const { entry, choices } = shown;
    return [
      h("h2", entry.digest),
      h(".buttons", entryButtons({ ...entry, choices })),
      facts({
        Status: [badge(entry.status), entry.pinned && badge("pinned", "ready")],
        Trust: h("span.left", meter(entry.trust / 100, entry.status), `${entry.trust} of 100`),
        Version: [
          h("span", String(entry.version)),
          entry.latest && link("entry", entry.uri, `The latest is ${entry.latest}`),
        ],
        Author: [h("span", entry.author), entry.record && h("span.soft", `${entry.record} right`)],
        Written: since(shown.written_at),
        Size: counted(entry.tokens, "token"),
        File: entry.file && [h("span.code", entry.file), fileIs && badge(fileIs, "paused")],
        "Superseded by": addresses(shown.successors),
        Contradicts: addresses(shown.contradictions),
        "Doubted sources": addresses(shown.doubted),
      }),
      section("Body", bodyOf(shown)),
      section("Votes and verdict", shown.opinions.map(opinion), more(shown.earlier.opinions, "earlier votes")),
      section("Provenance", provenance(shown)),
      section("Why this trust", trust?.evidence.map(weight)),
      section("Versions", versionsOf(shown)),
      story(told),
    ];
  },
};
