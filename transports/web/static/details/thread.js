// One thread's messages, and a place to answer.

import { handled, postForm, threadButtons } from "../actions/mail.js";
import { h } from "../dom.js";
import { age, badge, facts, onward } from "../parts.js";

const BUDGET_TOKENS = 20_000;

function message(one) {
  const copies = ["to", "cc", "bcc"]
    .filter((name) => one[name]?.length)
    .map((name) => `${name} ${one[name].join(", ")}`);
  return h(
    "article.message",
    { key: one.id },
    h(".line", h("b", one.from), h("span.aside", copies.join(" · ")), age(one.age_s)),
    one.charter && h("p.about", one.charter),
    h("pre", one.body),
    one.off_topic && h("p.soft", badge("off topic", "paused"), " ", one.off_topic),
    one.need_ack &&
      one.unacknowledged &&
      h("p.soft", `Not yet acknowledged by ${one.unacknowledged.join(", ")}`),
  );
}

export default {
  load: (read, thread, { part }) => read("read_mail", { thread, page: part, budget_tokens: BUDGET_TOKENS }),
  render(reply) {
    const { thread, state, messages } = reply;
    return [
      h("h2", messages[0]?.subject ?? `Thread ${thread}`),
      h(".buttons", threadButtons(reply), reply.ack_mail && handled(reply.ack_mail.ids)),
      facts({
        State: badge(state),
        "Waiting for": reply.waiting_for?.join(", "),
        "Turns left": Object.entries(reply.turns_left ?? {})
          .map(([agent, turns]) => `${agent}: ${turns}`)
          .join(", "),
      }),
      h(".messages", messages.map(message)),
      onward(reply.next_page, "part", "Later messages"),
      state !== "closed" && postForm(thread),
    ];
  },
};
